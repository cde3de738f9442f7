package main

import (
	"image"
	"image/color"

	"github.com/findconv/findconv/examples/internal/picture"
	"golang.org/x/image/draw"
)

// writePicture draws a row for each of the first volumes: the middle slices of input, truth and prediction.
func writePicture(path string, examples []example, prediction [][]float32) error {
	const (
		rows   = 4
		tile   = 7 * side
		gap    = 8
		header = 24
	)
	canvas := image.NewRGBA(image.Rect(0, 0, 3*(tile+gap)+gap, header+rows*(tile+gap)))
	draw.Draw(canvas, canvas.Bounds(), image.White, image.Point{}, draw.Src)
	for column, title := range []string{"input", "truth", "prediction"} {
		left := gap + column*(tile+gap)
		picture.Label(canvas, image.Pt(left, gap/2), title, color.White)
		for row := range rows {
			data := [][]float32{examples[row].volume, examples[row].truth, prediction[row]}[column]
			slice := image.NewGray(image.Rect(0, 0, side, side))
			for i, v := range data[voxels/2:][:side*side] {
				slice.Pix[i] = uint8(255 * min(max(v, 0), 1))
			}
			place := image.Rect(0, 0, tile, tile).Add(image.Pt(left, header+row*(tile+gap)))
			draw.NearestNeighbor.Scale(canvas, place, slice, slice.Bounds(), draw.Src, nil)
		}
	}
	return picture.Write(path, canvas)
}

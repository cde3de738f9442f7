package main

import (
	"image"
	"image/color"

	"github.com/findconv/findconv/examples/internal/picture"
	"golang.org/x/image/draw"
)

// writePicture draws a row for each volume: the middle slices of its input, truth and prediction.
func writePicture(path string, inputs, truth, prediction []float32) error {
	const (
		tile   = 7 * side
		gap    = 8
		header = 24
	)
	canvas := image.NewRGBA(image.Rect(0, 0, 3*(tile+gap)+gap, header+batch*(tile+gap)))
	draw.Draw(canvas, canvas.Bounds(), image.White, image.Point{}, draw.Src)
	for column, data := range [][]float32{inputs, truth, prediction} {
		left := gap + column*(tile+gap)
		picture.Label(canvas, image.Pt(left, gap/2), [...]string{"input", "truth", "prediction"}[column], color.White)
		for row := range batch {
			slice := image.NewGray(image.Rect(0, 0, side, side))
			for i, v := range data[row*voxels+voxels/2:][:side*side] {
				slice.Pix[i] = uint8(255 * min(max(v, 0), 1))
			}
			place := image.Rect(0, 0, tile, tile).Add(image.Pt(left, header+row*(tile+gap)))
			draw.NearestNeighbor.Scale(canvas, place, slice, slice.Bounds(), draw.Src, nil)
		}
	}
	return picture.Write(path, canvas)
}

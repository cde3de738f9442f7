package main

import (
	"image"
	"image/color"
	"image/draw"

	"golang.org/x/image/font"
	"golang.org/x/image/font/gofont/goregular"
	"golang.org/x/image/font/opentype"
	"golang.org/x/image/math/fixed"
)

// notice is the default picture's text, in reading order.
var notice = []struct {
	text       string
	size, x, y int
}{
	{"Harbour Ferry", 48, 40, 72},
	{"Boats leave every 20 minutes", 28, 40, 140},
	{"First boat 06:45", 24, 40, 210},
	{"Last boat 23:15", 24, 330, 210},
}

func drawNotice() (image.Image, error) {
	typeface, err := opentype.Parse(goregular.TTF)
	if err != nil {
		return nil, err
	}
	canvas := image.NewRGBA(image.Rect(0, 0, 544, 256))
	draw.Draw(canvas, canvas.Rect, image.NewUniform(color.RGBA{250, 244, 228, 255}), image.Point{}, draw.Src)
	ink := image.NewUniform(color.RGBA{20, 45, 90, 255})
	for _, line := range notice {
		face, err := opentype.NewFace(typeface, &opentype.FaceOptions{Size: float64(line.size), DPI: 72})
		if err != nil {
			return nil, err
		}
		pen := font.Drawer{Dst: canvas, Src: ink, Face: face, Dot: fixed.P(line.x, line.y)}
		pen.DrawString(line.text)
	}
	return canvas, nil
}

func annotate(photo image.Image, boxes []image.Rectangle) image.Image {
	const thickness = 2
	canvas := image.NewRGBA(photo.Bounds())
	draw.Draw(canvas, canvas.Rect, photo, canvas.Rect.Min, draw.Src)
	for _, box := range boxes {
		inside := box.Inset(thickness)
		draw.Draw(canvas, box, image.NewUniform(color.RGBA{230, 50, 40, 255}), image.Point{}, draw.Src)
		draw.Draw(canvas, inside, photo, inside.Min, draw.Src)
	}
	return canvas
}

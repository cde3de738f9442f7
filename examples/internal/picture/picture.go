// Package picture labels and saves the examples' images.
package picture

import (
	"bytes"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"os"

	"golang.org/x/image/font"
	"golang.org/x/image/font/basicfont"
	"golang.org/x/image/math/fixed"
)

// Label draws black text on a plate whose top left corner is given.
func Label(canvas draw.Image, corner image.Point, text string, plate color.Color) {
	const margin = 2
	face := basicfont.Face7x13
	size := image.Pt(font.MeasureString(face, text).Ceil()+2*margin, face.Height+2*margin)
	draw.Draw(canvas, image.Rectangle{corner, corner.Add(size)}, image.NewUniform(plate), image.Point{}, draw.Src)
	baseline := fixed.P(corner.X+margin, corner.Y+margin+face.Ascent)
	pen := font.Drawer{Dst: canvas, Src: image.Black, Face: face, Dot: baseline}
	pen.DrawString(text)
}

// Write saves an image as a PNG file.
func Write(path string, img image.Image) error {
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, img); err != nil {
		return err
	}
	return os.WriteFile(path, encoded.Bytes(), 0o644)
}

// Ocr reads the text in a picture with PaddleOCR's trained detector and recogniser, prints it,
// and writes the picture out with a box round each line. The lines must be about level.
package main

import (
	"context"
	"flag"
	"fmt"
	"image"
	_ "image/jpeg"
	_ "image/png"
	"io"
	"log"
	"os"

	"github.com/findconv/findconv/examples/internal/picture"
	"github.com/pkg/errors"
)

func main() {
	models := flag.String("models", "package/assets", "`folder` that holds PaddleOCR's models")
	photo := flag.String("image", "", "JPEG or PNG `file` to read (default: a notice that is drawn here)")
	out := flag.String("out", "ocr.png", "`file` for the picture")
	flag.Parse()
	log.SetFlags(0)
	if err := run(context.Background(), os.Stdout, *models, *photo, *out); err != nil {
		log.Fatal("ocr: ", err)
	}
}

func run(ctx context.Context, w io.Writer, models, photoPath, out string) error {
	r, err := openReader(models)
	if err != nil {
		return err
	}
	defer r.close()
	photo, err := load(photoPath)
	if err != nil {
		return err
	}
	boxes, err := r.detect(ctx, photo)
	if err != nil {
		return err
	}
	if len(boxes) == 0 {
		log.Print("no text was found")
	}
	for _, box := range boxes {
		text, err := r.recognise(ctx, photo, box)
		if err != nil {
			return err
		}
		fmt.Fprintf(w, "%-24v%s\n", box, text)
	}
	return picture.Write(out, annotate(photo, boxes))
}

func load(path string) (image.Image, error) {
	if path == "" {
		return drawNotice()
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	photo, _, err := image.Decode(file)
	if err == nil && photo.Bounds().Empty() {
		err = errors.New("it has no pixels")
	}
	return photo, errors.Wrapf(err, "reading %s as a JPEG or PNG", path)
}

// Yolo finds objects in a photograph with Redmon and Farhadi's pretrained
// tiny-YOLOv3, and writes it out with boxes drawn. The weights and the default
// photograph come with Gorgonia's module.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"image"
	"image/color"
	_ "image/jpeg"
	_ "image/png"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/findconv/findconv/examples/internal/gomod"
	"github.com/findconv/findconv/examples/internal/picture"
	"github.com/pkg/errors"
	"golang.org/x/image/draw"
)

func main() {
	photo := flag.String("image", "", "JPEG or PNG `file` to look at (default: Gorgonia's photograph of a dog)")
	weights := flag.String("weights", "", "yolov3-tiny.weights `file` (default: the one in Gorgonia's module)")
	out := flag.String("out", "yolo.png", "`file` for the picture")
	plain := flag.Bool("gorgonia", false, "run on Gorgonia's own layers and machine, to compare")
	flag.Parse()
	log.SetFlags(0)
	if err := run(*photo, *weights, *out, *plain); err != nil {
		log.Fatal("yolo: ", err)
	}
}

func run(photoPath, weightsPath, out string, plain bool) error {
	photo, weights, err := load(photoPath, weightsPath)
	if err != nil {
		return err
	}
	layers, newMachine := onFindconv, frozenMachine
	if plain {
		layers, newMachine = onGorgonia, tapeMachine
	}
	net, err := newNetwork(weights, layers, newMachine)
	if err != nil {
		return err
	}
	defer net.machine.Close()
	// The first run chooses the solvers, so the second shows the speed.
	var found []detection
	for _, name := range []string{"first", "second"} {
		start := time.Now()
		if found, err = net.detect(photo); err != nil {
			return err
		}
		log.Printf("%s run: %v", name, time.Since(start).Round(time.Millisecond))
	}
	for _, d := range found {
		fmt.Printf("%v at %v\n", d, d.box)
	}
	return picture.Write(out, annotate(photo, found))
}

func load(photoPath, weightsPath string) (image.Image, []float32, error) {
	if photoPath == "" || weightsPath == "" {
		module, err := gomod.Dir("gorgonia.org/gorgonia@v0.9.18")
		if err != nil {
			return nil, nil, errors.Wrap(err, "getting the data (or give -image and -weights)")
		}
		data := filepath.Join(module, "examples", "tiny-yolo-v3-coco", "data")
		photoPath = cmp.Or(photoPath, filepath.Join(data, "dog_416x416.jpg"))
		weightsPath = cmp.Or(weightsPath, filepath.Join(data, "yolov3-tiny.weights"))
	}
	file, err := os.Open(photoPath)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	photo, _, err := image.Decode(file)
	if err != nil {
		return nil, nil, errors.Wrapf(err, "reading %s as a JPEG or PNG", photoPath)
	}
	weights, err := readWeights(weightsPath)
	return photo, weights, err
}

func annotate(photo image.Image, found []detection) image.Image {
	const thickness = 2
	palette := []color.RGBA{{255, 214, 10, 255}, {90, 220, 255, 255}, {130, 240, 110, 255}, {255, 140, 200, 255}}
	canvas := image.NewRGBA(photo.Bounds())
	draw.Draw(canvas, canvas.Bounds(), photo, photo.Bounds().Min, draw.Src)
	for i, d := range found {
		ink, inside := palette[i%len(palette)], d.box.Inset(thickness)
		for y := d.box.Min.Y; y < d.box.Max.Y; y++ {
			for x := d.box.Min.X; x < d.box.Max.X; x++ {
				if !image.Pt(x, y).In(inside) {
					canvas.SetRGBA(x, y, ink)
				}
			}
		}
		picture.Label(canvas, d.box.Min, d.String(), ink)
	}
	return canvas
}

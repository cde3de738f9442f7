package main

import (
	"cmp"
	"fmt"
	"image"
	"math"
	"slices"
	"strings"

	"golang.org/x/image/draw"
)

const (
	anchorsPerCell = 3
	boxFields      = 5 // x, y, width, height, and whether there is an object
	minScore       = 0.3
	maxOverlap     = 0.3
)

// classNames are the classes of the COCO data set, in the network's order.
var classNames = strings.Split("person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,"+
	"fire hydrant,stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,"+
	"backpack,umbrella,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,"+
	"baseball glove,skateboard,surfboard,tennis racket,bottle,wine glass,cup,fork,knife,spoon,bowl,banana,"+
	"apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,chair,couch,potted plant,bed,"+
	"dining table,toilet,tv,laptop,mouse,remote,keyboard,cell phone,microwave,oven,toaster,sink,"+
	"refrigerator,book,clock,vase,scissors,teddy bear,hair drier,toothbrush", ",")

type detection struct {
	class string
	score float64
	box   image.Rectangle // in the photograph's pixels
}

func (d detection) String() string { return fmt.Sprintf("%s %.0f%%", d.class, 100*d.score) }

// detect returns the objects in a photograph, the surest first.
func (n *network) detect(photo image.Image) ([]detection, error) {
	square := image.NewRGBA(image.Rect(0, 0, side, side))
	draw.ApproxBiLinear.Scale(square, square.Bounds(), photo, photo.Bounds(), draw.Src, nil)
	for i := range n.pixels {
		n.pixels[i] = float32(square.Pix[i%(side*side)*4+i/(side*side)]) / 255
	}
	n.machine.Reset()
	if err := n.machine.RunAll(); err != nil {
		return nil, err
	}

	var candidates, found []detection
	for _, h := range n.heads {
		candidates = append(candidates, h.decode(photo.Bounds())...)
	}
	slices.SortFunc(candidates, func(a, b detection) int { return cmp.Compare(b.score, a.score) })
	for _, d := range candidates {
		if !slices.ContainsFunc(found, d.repeats) {
			found = append(found, d)
		}
	}
	return found, nil
}

func (h head) decode(photo image.Rectangle) (found []detection) {
	grid, cells := h.grid.Value().Data().([]float32), h.grid.Shape()[2]
	point := func(x, y float64) image.Point {
		return photo.Min.Add(image.Pt(int(x*float64(photo.Dx())), int(y*float64(photo.Dy()))))
	}
	for a, anchor := range h.anchors {
		for cell := range cells * cells {
			field := func(i int) float64 { return float64(grid[(a*(boxFields+len(classNames))+i)*cells*cells+cell]) }
			best := 0
			for class := range classNames {
				if field(boxFields+class) > field(boxFields+best) {
					best = class
				}
			}
			score := sigmoid(field(4)) * sigmoid(field(boxFields+best))
			if score < minScore {
				continue
			}
			x := (float64(cell%cells) + sigmoid(field(0))) / float64(cells)
			y := (float64(cell/cells) + sigmoid(field(1))) / float64(cells)
			width, height := anchor[0]*math.Exp(field(2))/side, anchor[1]*math.Exp(field(3))/side
			box := image.Rectangle{point(x-width/2, y-height/2), point(x+width/2, y+height/2)}
			found = append(found, detection{classNames[best], score, box.Intersect(photo)})
		}
	}
	return found
}

// repeats reports whether two detections are of one object, by their intersection over union.
func (d detection) repeats(other detection) bool {
	area := func(r image.Rectangle) float64 { return float64(r.Dx() * r.Dy()) }
	shared := area(d.box.Intersect(other.box))
	return d.class == other.class && shared > maxOverlap*(area(d.box)+area(other.box)-shared)
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

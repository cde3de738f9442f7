package main

import (
	"context"
	"image"
	"math"
	"slices"
)

// PaddleOCR's own settings, but for the growth: its 1.5 cuts the tails off Latin letters.
const (
	longestSide    = 960
	pixelThreshold = 0.3
	boxThreshold   = 0.6
	leastSide      = 3
	growth         = 2
)

// detect returns a box for each line of text, in reading order.
func (r *reader) detect(ctx context.Context, photo image.Image) ([]image.Rectangle, error) {
	bounds := photo.Bounds()
	size := detectorSize(bounds.Size())
	x := toInput(photo, bounds, size, [3]float32{0.485, 0.456, 0.406}, [3]float32{0.229, 0.224, 0.225})
	scores, _, err := infer(ctx, r.detector, x)
	if err != nil {
		return nil, err
	}
	toPhoto := func(p image.Point) image.Point {
		return bounds.Min.Add(image.Pt(p.X*bounds.Dx()/size.X, p.Y*bounds.Dy()/size.Y))
	}
	var boxes []image.Rectangle
	for _, core := range regions(scores, size) {
		// The detector marks only the core of a line, so that neighbours do not touch.
		margin := growth * float64(core.Dx()*core.Dy()) / float64(2*(core.Dx()+core.Dy()))
		grown := core.Inset(-int(math.Round(margin)))
		box := image.Rectangle{toPhoto(grown.Min), toPhoto(grown.Max)}.Intersect(bounds)
		if !box.Empty() {
			boxes = append(boxes, box)
		}
	}
	sortForReading(boxes)
	return boxes, nil
}

// detectorSize shrinks a large picture, and rounds its sides to the network's stride.
func detectorSize(size image.Point) image.Point {
	const stride = 32
	scale := min(1, longestSide/float64(max(size.X, size.Y)))
	round := func(side int) int { return stride * max(1, int(math.Round(float64(side)*scale/stride))) }
	return image.Pt(round(size.X), round(size.Y))
}

// regions returns the bounds of each connected patch of high scores, unless it is thin or doubtful.
func regions(scores []float32, size image.Point) (found []image.Rectangle) {
	seen := make([]bool, len(scores))
	for start := range scores {
		var bounds image.Rectangle
		var total, count float32
		for pending := []image.Point{{start % size.X, start / size.X}}; len(pending) > 0; pending = pending[1:] {
			p := pending[0]
			i := p.Y*size.X + p.X
			if !p.In(image.Rectangle{Max: size}) || seen[i] || scores[i] <= pixelThreshold {
				continue
			}
			seen[i], total, count = true, total+scores[i], count+1
			bounds = bounds.Union(image.Rect(p.X, p.Y, p.X+1, p.Y+1))
			pending = append(pending, []image.Point{{p.X - 1, p.Y}, {p.X + 1, p.Y}, {p.X, p.Y - 1}, {p.X, p.Y + 1}}...)
		}
		if min(bounds.Dx(), bounds.Dy()) >= leastSide && total/count >= boxThreshold {
			found = append(found, bounds)
		}
	}
	return found
}

// sortForReading goes down the rows, and along each. A row is the boxes that start above the middle of its highest.
func sortForReading(boxes []image.Rectangle) {
	slices.SortFunc(boxes, func(a, b image.Rectangle) int { return a.Min.Y - b.Min.Y })
	for len(boxes) > 0 {
		middle, end := (boxes[0].Min.Y+boxes[0].Max.Y)/2, 1
		for end < len(boxes) && boxes[end].Min.Y < middle {
			end++
		}
		slices.SortFunc(boxes[:end], func(a, b image.Rectangle) int { return a.Min.X - b.Min.X })
		boxes = boxes[end:]
	}
}

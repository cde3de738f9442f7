package main

import (
	"context"
	"image"
	"slices"
	"strings"

	"github.com/pkg/errors"
)

// recognise reads the line of text in a box. The network takes any width, so each line keeps its proportions.
func (r *reader) recognise(ctx context.Context, photo image.Image, box image.Rectangle) (string, error) {
	const height = 48
	size := image.Pt(max(height*box.Dx()/box.Dy(), height/2), height)
	half := [3]float32{0.5, 0.5, 0.5}
	scores, shape, err := infer(ctx, r.recogniser, toInput(photo, box, size, half, half))
	if err != nil {
		return "", err
	}
	if classes := shape[len(shape)-1]; classes != len(r.alphabet) {
		return "", errors.Errorf("the recogniser has %d classes, and its alphabet %d", classes, len(r.alphabet))
	}
	return decode(scores, r.alphabet), nil
}

// decode is greedy CTC decoding: the likeliest class of each column, without repeats. A blank parts a double letter.
func decode(scores []float32, alphabet []string) string {
	var text strings.Builder
	previous := 0
	for column := range slices.Chunk(scores, len(alphabet)) {
		best := 0
		for class, score := range column {
			if score > column[best] {
				best = class
			}
		}
		if best != previous {
			text.WriteString(alphabet[best])
		}
		previous = best
	}
	return strings.TrimSpace(text.String())
}

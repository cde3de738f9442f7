package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/cases"
)

// The bounds on a random layer keep a sweep to about a second a layer.
const (
	leastFLOP, mostFLOP = 1e7, 2e9 // of one pass
	mostElements        = 6 << 20  // of its three tensors
)

// randomLayers names each layer by its place in the seed's sequence, and by its geometry.
func randomLayers(seed uint64, count int) []cases.Case {
	d, layers := dice{rand.New(rand.NewPCG(seed, 0))}, make([]cases.Case, count)
	for i := range layers {
		l := d.layer()
		layers[i] = cases.Case{Name: fmt.Sprintf("%d: %s", i, describe(l)), Layer: l}
	}
	return layers
}

type dice struct{ *rand.Rand }

func (d dice) pick(values ...int) int { return values[d.IntN(len(values))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// between draws a number whose logarithm is uniform.
func (d dice) between(least, most int) int {
	return int(float64(least) * math.Pow(float64(most+1)/float64(least), d.Float64()))
}

// channels draws a few, a round number or any number.
func (d dice) channels() int {
	return d.pick(1+d.IntN(4), 8<<d.IntN(8), 8*d.between(1, 128), d.between(5, 1100))
}

// layer settles the rank, the grouping and the direction first, so that the bounds do not make any of them rare.
func (d dice) layer() conv.Layer {
	rank, transposed := d.pick(1, 1, 2, 2, 2, 3), d.oneIn(3)
	grouped, depthwise := d.oneIn(3), d.oneIn(2)
	for {
		groups, channels, filters := 1, d.channels(), d.channels()
		switch {
		case grouped && depthwise:
			groups, channels, filters = max(d.channels(), 2), 1, d.pick(1, 1, 1, 2, 4)
		case grouped:
			groups, channels, filters = d.pick(2, 3, 4, 8, 16, 32), d.between(2, 128), d.between(2, 128)
		}
		l := conv.Layer{
			X: []int{d.pick(1, d.between(2, 8), d.between(2, 128)), groups * channels},
			W: []int{groups * filters, channels}, Groups: groups, Transposed: transposed,
		}
		if transposed {
			l.W = []int{groups * channels, filters}
		}
		a, alike := d.axis(rank), !d.oneIn(4)
		for range rank {
			l.X, l.W = append(l.X, a.size), append(l.W, a.taps)
			l.Pad, l.Stride, l.Dilation = append(l.Pad, a.pad), append(l.Stride, a.stride), append(l.Dilation, a.dilation)
			if !alike {
				a = d.axis(rank)
			}
		}
		p, err := l.Problem(conv.Forward)
		if err == nil && leastFLOP < p.FLOP() && p.FLOP() < mostFLOP &&
			p.Len(conv.X)+p.Len(conv.W)+p.Len(conv.Y) < mostElements {
			return l
		}
	}
}

type axis struct{ size, taps, pad, stride, dilation int }

func (d dice) axis(rank int) axis {
	largest, longest := [...]int{1 << 18, 768, 96}[rank-1], [...]int{2048, 32, 8}[rank-1]
	a := axis{size: d.between(1, largest), taps: d.pick(1, 2, 3, 3, 3, 4, 5, 7), stride: 1, dilation: 1}
	if d.oneIn(4) {
		a.taps = d.pick(d.between(6, longest), longest>>d.IntN(3))
	}
	if d.oneIn(2) {
		a.stride = d.pick(2, 2, 2, 3, 4, a.taps, max(a.taps/2, 1), max(a.taps/4, 1))
	}
	if a.taps > 1 && d.oneIn(5) {
		a.dilation = d.pick(2, d.between(2, longest))
	}
	if !d.oneIn(3) {
		a.pad = (a.taps - 1) * a.dilation / 2
	}
	return a
}

// describe leaves out the settings that have their defaults.
func describe(l conv.Layer) string {
	join := func(values []int) string { return strings.ReplaceAll(strings.Trim(fmt.Sprint(values), "[]"), " ", "x") }
	text := join(l.X) + " by " + join(l.W)
	for _, setting := range []struct {
		name   string
		values []int
		usual  int
	}{{"groups", []int{l.Groups}, 1}, {"pad", l.Pad, 0}, {"stride", l.Stride, 1}, {"dilation", l.Dilation, 1}} {
		if slices.Max(setting.values) > setting.usual {
			text += " " + setting.name + " " + join(setting.values)
		}
	}
	if l.Transposed {
		text += " transposed"
	}
	return text
}

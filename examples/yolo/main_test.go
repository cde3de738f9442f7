package main

import (
	"image"
	"math"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/testkit/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestFindsTheSameObjectsAsGorgonia(t *testing.T) {
	photo, weights, err := load("", "")
	if err != nil {
		t.Fatal(err)
	}
	detect := func(layers library) []detection {
		net, err := newNetwork(weights, layers)
		if err != nil {
			t.Fatal(err)
		}
		found, err := net.detect(photo)
		if err != nil {
			t.Fatal(err)
		}
		return found
	}
	got, want := detect(onFindconv), detect(onGorgonia)

	for class, centre := range map[string]image.Point{"dog": {130, 270}, "bicycle": {220, 220}, "car": {310, 90}} {
		if !slices.ContainsFunc(got, func(d detection) bool { return d.class == class && centre.In(d.box) }) {
			t.Errorf("found %v, want a %s around %v", got, class, centre)
		}
	}
	same := func(a, b detection) bool {
		return a.class == b.class && a.box == b.box && math.Abs(a.score-b.score) < 1e-4
	}
	if !slices.EqualFunc(got, want, same) {
		t.Errorf("found %#v, and on gorgonia.Conv2d %#v", got, want)
	}
}

// BenchmarkDetect times a whole detection on each library, scaling and decoding included.
func BenchmarkDetect(b *testing.B) {
	photo, weights, err := load("", "")
	if err != nil {
		b.Fatal(err)
	}
	for name, layers := range map[string]library{"findconv": onFindconv, "gorgonia": onGorgonia} {
		b.Run(name, func(b *testing.B) {
			net, err := newNetwork(weights, layers)
			if err == nil {
				_, err = net.detect(photo)
			}
			for err == nil && b.Loop() {
				_, err = net.detect(photo)
			}
			if err != nil {
				b.Fatal(err)
			}
		})
	}
}

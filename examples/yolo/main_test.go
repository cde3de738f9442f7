package main

import (
	"image"
	"math"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/machine"
	"gorgonia.org/gorgonia"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// plainMachine is what a program gets by changing only the line that makes its machine.
func plainMachine(g *gorgonia.ExprGraph, _ gorgonia.Nodes) (gorgonia.VM, error) {
	return machine.New(g)
}

type variant struct {
	name       string
	layers     library
	newMachine runner
}

// variants begins with Gorgonia alone, which the others must agree with.
var variants = []variant{
	{"layers=gorgonia/vm=tape", onGorgonia, tapeMachine},
	{"layers=gorgonia/vm=machine", onGorgonia, plainMachine},
	{"layers=op/vm=machine", onFindconv, plainMachine},
	{"layers=op/vm=frozen", onFindconv, frozenMachine},
}

// start builds the network and runs it once.
func (v variant) start(t testing.TB, photo image.Image, weights []float32) (*network, []detection) {
	net, err := newNetwork(weights, v.layers, v.newMachine)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { net.machine.Close() })
	found, err := net.detect(photo)
	if err != nil {
		t.Fatal(err)
	}
	return net, found
}

func TestFindsTheSameObjectsAsGorgonia(t *testing.T) {
	photo, weights, err := load("", "")
	if err != nil {
		t.Fatal(err)
	}
	_, want := variants[0].start(t, photo, weights)
	for class, centre := range map[string]image.Point{"dog": {130, 270}, "bicycle": {220, 220}, "car": {310, 90}} {
		if !slices.ContainsFunc(want, func(d detection) bool { return d.class == class && centre.In(d.box) }) {
			t.Errorf("found %v, want a %s around %v", want, class, centre)
		}
	}
	same := func(a, b detection) bool {
		return a.class == b.class && a.box == b.box && math.Abs(a.score-b.score) < 1e-4
	}
	for _, v := range variants[1:] {
		t.Run(v.name, func(t *testing.T) {
			if _, got := v.start(t, photo, weights); !slices.EqualFunc(got, want, same) {
				t.Errorf("found %#v, and on Gorgonia alone %#v", got, want)
			}
		})
	}
}

// BenchmarkDetect times a whole detection, scaling and decoding included.
func BenchmarkDetect(b *testing.B) {
	photo, weights, err := load("", "")
	if err != nil {
		b.Fatal(err)
	}
	for _, v := range variants {
		b.Run(v.name, func(b *testing.B) {
			net, _ := v.start(b, photo, weights)
			for b.Loop() {
				if _, err := net.detect(photo); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

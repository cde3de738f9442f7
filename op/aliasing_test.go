package op_test

import (
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

func reshaped(n *gorgonia.Node, shape ...int) *gorgonia.Node { return must(gorgonia.Reshape(n, shape)) }

// Gorgonia overwrites a Reshape of a node in place, though a gradient has yet to read the node.
func TestInputsThatGorgoniaOverwritesThroughAView(t *testing.T) {
	for name, cost := range map[string]func(c convolution, x, w *gorgonia.Node) *gorgonia.Node{
		"autoencoder": func(c convolution, x, w *gorgonia.Node) *gorgonia.Node {
			return must(gorgonia.Mean(must(gorgonia.Square(must(gorgonia.Sub(reshaped(x, 180), reshaped(c(x, w), 180)))))))
		},
		"flat residual": func(c convolution, x, w *gorgonia.Node) *gorgonia.Node {
			h := must(gorgonia.Tanh(reshaped(c(x, w), 2, 90)))
			return dot(must(gorgonia.Add(h, reshaped(c(reshaped(h, x.Shape()...), w), 2, 90))), "dy", 3)
		},
	} {
		gradient := func(c convolution, cloned bool) gorgonia.Value {
			g := gorgonia.NewGraph()
			w := variable(g, "w", 2, 3, 3, 3, 3)
			grad(t, cost(c, variable(g, "x", 1, 2, 3, 5, 6), w), w)
			if cloned {
				g = g.Clone().(*gorgonia.ExprGraph)
			}
			run(t, g)
			return gradOf(t, g.ByName("w")[0])
		}
		equal(t, name, gradient(ours, false), gradient(gorgonias, false))
		equal(t, name+" in a clone", gradient(ours, true), gradient(gorgonias, false))
	}
}

func TestAnOutputCanBeTheNextInput(t *testing.T) {
	// Each returns what to look at, and what to bind to x after every run.
	for name, topology := range map[string]func(c convolution, x, v, w *gorgonia.Node) (y, next *gorgonia.Node){
		"one layer": func(c convolution, x, v, _ *gorgonia.Node) (y, next *gorgonia.Node) { return c(x, v), c(x, v) },
		"residual": func(c convolution, x, v, w *gorgonia.Node) (y, next *gorgonia.Node) {
			y = must(gorgonia.Add(c(c(x, v), w), x))
			return y, y
		},
		"through a Reshape": func(c convolution, x, v, _ *gorgonia.Node) (y, next *gorgonia.Node) {
			y = c(reshaped(reshaped(x, 180), x.Shape()...), v)
			return y, y
		},
		"delay line": func(c convolution, x, v, w *gorgonia.Node) (y, next *gorgonia.Node) {
			next = c(variable(x.Graph(), "signal", 5, x.Shape()...), v)
			return c(x, w), next
		},
	} {
		iterate := func(c convolution) gorgonia.Value {
			g := gorgonia.NewGraph()
			x := variable(g, "x", 1, 2, 3, 5, 6)
			y, next := topology(c, x, variable(g, "v", 2, 3, 3, 3, 3), variable(g, "w", 3, 3, 3, 3, 3))
			for step := range 4 {
				for _, signal := range g.ByName("signal") {
					ok(t, gorgonia.Let(signal, graphtest.Seeded(conv.Float64, 10+step, x.Shape()...)))
				}
				run(t, g)
				ok(t, gorgonia.Let(x, next.Value()))
			}
			return y.Value()
		}
		equal(t, name, iterate(ours), iterate(gorgonias))
	}
}

func TestConstantsAreTensorsOfTheirOwn(t *testing.T) {
	for _, inGraph := range []bool{false, true} {
		x := input(gorgonia.NewGraph(), "x", ints{2, 2}, 1, 2, 3, 5)
		constant := func(values ...float32) *gorgonia.Node {
			var opts []gorgonia.NodeConsOpt
			if inGraph {
				opts = append(opts, gorgonia.In(x.Graph()))
			}
			return gorgonia.NewConstant(tensor.New(tensor.WithBacking(values)), opts...)
		}
		y, _, _, _, err := op.BatchNorm(x, constant(0, 0), constant(5, 6), 0.1, 1e-5)
		if got := evaluate(t, y, err); got != "[5 6 5 6]" {
			t.Errorf("got %s, want the bias in each row", got)
		}
	}
}

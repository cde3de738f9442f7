package op_test

import (
	"runtime"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/internal/testkit/randomgraph"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

func reshaped(n *gorgonia.Node, shape ...int) *gorgonia.Node { return must(gorgonia.Reshape(n, shape)) }

func sumOfSquares(n *gorgonia.Node) *gorgonia.Node {
	return must(gorgonia.Sum(must(gorgonia.Square(n))))
}

// pointwise is a 1×1 convolution whose filter gets no gradient.
func pointwise(x *gorgonia.Node) *gorgonia.Node {
	return must(op.Conv2D(x, variable(x.Graph(), "v", 4, 3, 3, 1, 1), nil, nil, nil, nil))
}

// Gorgonia overwrites a view of a node in place, though a gradient has yet to read the node.
func TestInputsThatGorgoniaOverwritesThroughAView(t *testing.T) {
	for name, cost := range map[string]func(c convolution, x, w *gorgonia.Node) *gorgonia.Node{
		"autoencoder": func(c convolution, x, w *gorgonia.Node) *gorgonia.Node {
			difference := must(gorgonia.Sub(reshaped(x, 180), reshaped(c(x, w), 180)))
			return must(gorgonia.Mean(must(gorgonia.Square(difference))))
		},
		"Concat of one": func(c convolution, x, w *gorgonia.Node) *gorgonia.Node {
			h := pointwise(x)
			return sumOfSquares(must(gorgonia.Add(h, c(must(gorgonia.Concat(1, h)), w))))
		},
		"a user's op": func(c convolution, x, w *gorgonia.Node) *gorgonia.Node {
			h := pointwise(x)
			return sumOfSquares(must(gorgonia.Add(h, c(must(gorgonia.ApplyOp(randomgraph.Second{}, x, h)), w))))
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

// A layer copies an input at its first run, so what that allocates shows whether it did.
func TestInputsAreCopiedOnlyWhenAtRisk(t *testing.T) {
	testenv.NeedPools(t)
	if !testenv.InChild() { // where no other test allocates
		t.Parallel()
		testenv.Rerun(t, "^"+t.Name()+"$", "FINDCONV_DEVICE=cpu", "FINDCONV_FIND_MODE=fast")
		return
	}
	const size = 1 << 18
	allocated := func(reader func(*gorgonia.Node) *gorgonia.Node, followed bool) float64 {
		g := gorgonia.NewGraph()
		x, w := variable(g, "x", 1, 1, 1, size), variable(g, "w", 2, 1, 1, 1)
		grad(t, must(gorgonia.Sum(must(op.Conv1D(x, w, nil, nil, ints{size}, nil)))), w)
		y := reader(x)
		if followed {
			must(gorgonia.HadamardProd(y, y)) // in place
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		run(t, g)
		runtime.ReadMemStats(&after)
		return float64(after.TotalAlloc-before.TotalAlloc) / (8 * size)
	}
	for name, c := range map[string]struct {
		reader func(*gorgonia.Node) *gorgonia.Node
		copies bool
	}{
		"Reshape":       {func(x *gorgonia.Node) *gorgonia.Node { return reshaped(x, size) }, true},
		"Concat of one": {func(x *gorgonia.Node) *gorgonia.Node { return must(gorgonia.Concat(1, x)) }, true},
		"Concat of two": {func(x *gorgonia.Node) *gorgonia.Node { return must(gorgonia.Concat(1, x, x)) }, false},
		"Add":           {func(x *gorgonia.Node) *gorgonia.Node { return must(gorgonia.Add(x, x)) }, false},
		"Square":        {func(x *gorgonia.Node) *gorgonia.Node { return must(gorgonia.Square(x)) }, false},
		"Sum":           {func(x *gorgonia.Node) *gorgonia.Node { return must(gorgonia.Sum(x, 2)) }, false},
		"Max":           {func(x *gorgonia.Node) *gorgonia.Node { return must(gorgonia.Max(x, 2)) }, false},
		"SoftMax":       {func(x *gorgonia.Node) *gorgonia.Node { return must(gorgonia.SoftMax(x)) }, false},
	} {
		allocated(c.reader, false) // fills the pools of scratch memory
		if extra := allocated(c.reader, true) - allocated(c.reader, false); extra > 0.5 != c.copies {
			t.Errorf("overwriting a %s of x costs %.1f copies of x", name, extra)
		}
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

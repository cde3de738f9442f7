package op_test

import (
	"flag"
	"slices"
	"testing"

	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/driver/conformance"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
	"pgregory.net/rapid"
)

// property checks on a fixed seed, unless -rapid.seed gives another.
func property(t *testing.T, check func(*rapid.T)) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		ok(t, flag.Set("rapid.seed", "1"))
	}
	ok(t, flag.Set("rapid.nofailfile", "true"))
	rapid.Check(t, check)
}

// anyLayer draws a valid layer, with every option that changes its result.
var anyLayer = rapid.Custom(func(t *rapid.T) conv.Layer {
	between := func(name string, least, most int) int { return rapid.IntRange(least, most).Draw(t, name) }
	chance := func(name string) bool { return rapid.Bool().Draw(t, name) }

	l := conv.Layer{
		Groups: between("groups", 1, 3), Transposed: chance("transposed"),
		Type: rapid.SampledFrom(types).Draw(t, "type"),
	}
	l.Bias, l.Rectify = chance("bias"), chance("activation")
	if l.Rectify {
		l.Slope = rapid.SampledFrom([]float64{0, 0.1, 3, -0.5}).Draw(t, "slope")
	}
	paddings := []conv.AutoPad{conv.ExplicitPad, conv.ExplicitPad, conv.SameUpper, conv.SameLower}
	l.AutoPad = rapid.SampledFrom(paddings).Draw(t, "auto pad")
	channels, filters := between("channels", 1, 18), between("filters", 1, 18)
	l.X, l.W = ints{between("batch", 1, 3), l.Groups * channels}, ints{l.Groups * filters, channels}
	if l.Transposed {
		l.W = ints{l.Groups * channels, filters}
	}
	rank, common := between("rank", 1, 3), chance("3-wide, dense")
	for range rank {
		filter, stride, dilation := 3, 1, 1
		if !common {
			filter, stride, dilation = between("filter", 1, 5), between("stride", 1, 3), between("dilation", 1, 3)
		}
		l.X, l.W = append(l.X, between("size", 1, 36/rank/rank+3)), append(l.W, filter)
		l.Stride, l.Dilation = append(l.Stride, stride), append(l.Dilation, dilation)
		if l.AutoPad == conv.ExplicitPad {
			l.Pad, l.PadEnd = append(l.Pad, between("pad", 0, 3)), append(l.PadEnd, between("end pad", 0, 3))
		}
		if l.Transposed {
			l.OutputPad = append(l.OutputPad, between("output pad", 0, max(stride, dilation)-1))
		}
	}
	return l
}).Filter(func(l conv.Layer) bool {
	// With few results, one that happens to cancel would decide the relative error.
	p, err := l.Problem(conv.Forward)
	return err == nil && p.FLOP() < 2e6 &&
		(l.Type == conv.Float64 || min(p.Len(conv.X), p.Len(conv.W), p.Len(conv.Y)) >= 8)
})

func TestAnyLayerThroughAGraph(t *testing.T) {
	tuning := []op.Option{
		op.WithFindMode(findmode.Fast), op.WithFindMode(findmode.Normal), op.WithFindMode(findmode.Hybrid),
		op.WithFindBudget(0), op.WithWorkspaceLimit(0), op.WithDeterminism(), op.WithDevice("cpu"),
	}
	property(t, func(t *rapid.T) {
		var opts []op.Option
		for _, i := range rapid.SliceOfN(rapid.IntRange(0, len(tuning)-1), 0, 3).Draw(t, "options") {
			opts = append(opts, tuning[i])
		}
		l := anyLayer.Draw(t, "layer")
		if l.Type == conv.Float32 && l.Slope >= 0 {
			l.Precision = conv.Precision(rapid.IntRange(int(conv.Exact), int(conv.BF16)).Draw(t, "precision"))
		}
		if _, err := graphtest.Check(l, opts...); err != nil {
			t.Fatal(err)
		}
	})
}

func TestAnyLayerOnEverySolver(t *testing.T) {
	device, err := devices.Open("")
	ok(t, err)
	property(t, func(t *rapid.T) {
		l := anyLayer.Draw(t, "layer")
		l.Slope = max(l.Slope, 0)
		for _, pass := range conv.Passes {
			p, _ := l.Problem(pass)
			for _, solver := range device.Solvers() {
				if !solver.Applies(p) {
					continue
				}
				params := rapid.SampledFrom(solver.Params(p)).Draw(t, "params")
				if err := conformance.Check(device, solver, p, params); err != nil {
					t.Fatal(err)
				}
			}
		}
	})
}

func TestAnyLayerMatchesGorgoniaConv2d(t *testing.T) {
	property(t, func(t *rapid.T) {
		pair := func(name string, least, most int) ints {
			return rapid.SliceOfN(rapid.IntRange(least, most), 2, 2).Draw(t, name)
		}
		// Gorgonia's own gradients fail on some axes of length 1.
		counts, kernel := pair("channels", 2, 6), pair("kernel", 1, 3)
		pad, stride, dilation := pair("pad", 0, 2), pair("stride", 1, 3), pair("dilation", 1, 2)
		xShape := append(ints{2, counts[0]}, pair("size", 8, 13)...)
		wShape := append(ints{counts[1], counts[0]}, kernel...)

		results := func(ours bool) []float64 {
			g := gorgonia.NewGraph()
			x, w := variable(g, "x", 1, xShape...), variable(g, "w", 2, wShape...)
			var y *gorgonia.Node
			if ours {
				y = must(op.Conv2D(x, w, kernel, pad, stride, dilation))
			} else {
				y = must(gorgonia.Conv2d(x, w, kernel, pad, stride, dilation))
			}
			var output gorgonia.Value
			gorgonia.Read(y, &output)
			grad(t, dot(y, "dy", 3), x, w)
			run(t, g)
			return slices.Concat(graphtest.Floats(output), graphtest.Floats(gradOf(t, x)),
				graphtest.Floats(gradOf(t, w)))
		}
		near(t, "y, dx and dw", results(true), results(false), 1e-12)
	})
}

package lower_test

import (
	"bytes"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/testkit/testenv"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// If a TapeMachine ever gets one of these right, mendGradient must be looked at again.
func TestGradientsThatGorgoniaGetsWrong(t *testing.T) {
	outer := func(x *gorgonia.Node) (*gorgonia.Node, error) {
		return gorgonia.OuterProd(x, input(x.Graph(), "other", []float64{3, 5}, 2))
	}
	for name, test := range map[string]struct {
		build func(*gorgonia.Node) (*gorgonia.Node, error)
		dx    []float64
	}{
		"Log2":        {gorgonia.Log2, []float64{1 / math.Ln2, 0.25 / math.Ln2}},
		"InverseSqrt": {gorgonia.InverseSqrt, []float64{-0.5, -0.0625}},
		"OuterProd":   {outer, []float64{8, 8}},
	} {
		g := gorgonia.NewGraph()
		x := input(g, "x", []float64{1, 4}, 2)
		differentiate(t, must(test.build(x)), x)
		clone := g.Clone().(*gorgonia.ExprGraph)
		run(t, g)
		near(t, name, gradientOf(t, x), test.dx, 1e-14)

		ok(t, gorgonia.NewTapeMachine(clone).RunAll())
		if got := gradientOf(t, clone.ByName("x")[0]); math.Abs(got[1]-test.dx[1]) < 0.1 {
			t.Errorf("%s: a TapeMachine gives %v, which is right", name, got)
		}
	}
}

func TestAQuotientThatLooksLikeLog2sGradientIsLeftAlone(t *testing.T) {
	g := gorgonia.NewGraph()
	x := input(g, "x", []float64{1, 4}, 2)
	differentiate(t, must(gorgonia.Log(must(gorgonia.HadamardDiv(x, gorgonia.NewConstant(math.Ln2))))), x)
	run(t, g)
	near(t, "dx", gradientOf(t, x), []float64{1, 0.25}, 1e-14)
}

func TestWhatNoRuleExpectsIsLeftToDo(t *testing.T) {
	for name, build := range map[string]func(g *gorgonia.ExprGraph) *gorgonia.Node{
		"integers": func(g *gorgonia.ExprGraph) *gorgonia.Node {
			x := input(g, "x", []int{1, 2, 3, 4}, 2, 2)
			return must(gorgonia.Sum(must(gorgonia.Add(x, must(gorgonia.Transpose(x)))), 0))
		},
		"nine axes": func(g *gorgonia.ExprGraph) *gorgonia.Node {
			return must(gorgonia.Transpose(input(g, "x", counting(512), slices.Repeat([]int{2}, 9)...)))
		},
		"a slice that is longer than its node says": func(g *gorgonia.ExprGraph) *gorgonia.Node {
			y := must(gorgonia.Slice(input(g, "x", counting(10), 2, 5), nil, gorgonia.S(0, 5, 2)))
			return must(gorgonia.Mean(must(gorgonia.Square(y)), 1))
		},
		"an im2col by itself": func(g *gorgonia.ExprGraph) *gorgonia.Node {
			one, two := tensor.Shape{1, 1}, tensor.Shape{2, 2}
			return must(gorgonia.Neg(must(gorgonia.Im2Col(input(g, "x", counting(9), 1, 1, 3, 3), two, one, one, one))))
		},
	} {
		ours, theirs := build(gorgonia.NewGraph()), build(gorgonia.NewGraph())
		m := newMachine(t, ours.Graph())
		ok(t, m.RunAll())
		ok(t, gorgonia.NewTapeMachine(theirs.Graph()).RunAll())
		if !gorgonia.ValueEq(ours.Value(), theirs.Value()) || count(m, "host") == 0 {
			t.Errorf("%s: got %v, want %v, from:\n%v", name, ours.Value(), theirs.Value(), m.Profile())
		}
	}
}

// misshapen gives its input's elements in a shape that is not its node's.
type misshapen struct{ gorgonia.Iop }

func (misshapen) Do(inputs ...gorgonia.Value) (gorgonia.Value, error) {
	return inputs[0], inputs[0].(*tensor.Dense).Reshape(1, 1, 4, 1)
}

func TestAPoolIsLeftToDoIfItsGradientIs(t *testing.T) {
	g := gorgonia.NewGraph()
	x := input(g, "x", counting(16), 1, 1, 4, 4)
	y := must(gorgonia.MaxPool2D(x, tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2}))
	dy := must(gorgonia.ApplyOp(misshapen{}, input(g, "dy", []float64{1, 2, 3, 4}, 1, 1, 2, 2)))
	_, err := gorgonia.Backpropagate(gorgonia.Nodes{y}, gorgonia.Nodes{dy}, gorgonia.Nodes{x})
	ok(t, err)
	m := newMachine(t, g)
	ok(t, m.RunAll())
	near(t, "dx", gradientOf(t, x), []float64{5: 1, 7: 2, 13: 3, 15: 4}, 0)
	if count(m, "pooling") > 0 {
		t.Errorf("got:\n%v", m.Profile())
	}
}

func TestAWrongOpThatIsLeftAloneWarnsOnce(t *testing.T) {
	if !testenv.InChild() { // since a process is warned only once
		testenv.Rerun(t, "^"+t.Name()+"$", "FINDCONV_LOG=warn")
		return
	}
	var log bytes.Buffer
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	for i, elements := range []any{make([]float64, 16), make([]int, 16), make([]int, 16)} {
		g := gorgonia.NewGraph()
		must(gorgonia.Sum(input(g, "x", elements, 2, 2, 2, 2), 2))
		newMachine(t, g)
		if got := strings.Count(log.String(), "Sum, Mean and Max"); got != min(i, 1) {
			t.Errorf("after %d graphs, got the log %q", i+1, log.String())
		}
	}

	g := gorgonia.NewGraph()
	a, b := seeded(g, "a", 256), seeded(g, "b", 256)
	differentiate(t, must(gorgonia.Square(must(gorgonia.Concat(0, a, b)))), a, b)
	newMachine(t, g)
	if !strings.Contains(log.String(), "Concat mixes up") {
		t.Errorf("two inputs have one gradient's node, and the log is %q", log.String())
	}
}

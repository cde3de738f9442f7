package op_test

import (
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/op"
	"gorgonia.org/gorgonia"
)

// The tests run on FINDCONV_DEVICE, so on a GPU where there is one.
func TestMain(m *testing.M) { testenv.Main(m) }

type ints = []int

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

var (
	must  = gorgonia.Must
	types = []conv.Type{conv.Float32, conv.Float64}
)

// shortOrLong returns the size of a test's long form if FINDCONV_TEST_SLOW is set, and else that of its short one.
func shortOrLong[T any](short, long T) T {
	if testenv.Long() {
		return long
	}
	return short
}

func ok(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// variable adds a seeded float64 input.
func variable(g *gorgonia.ExprGraph, name string, seed int, shape ...int) *gorgonia.Node {
	return graphtest.Variable(g, name, graphtest.Seeded(conv.Float64, seed, shape...))
}

func newModel(t tester, l conv.Layer, opts ...op.Option) *graphtest.Model {
	t.Helper()
	m, err := graphtest.New(l, opts...)
	ok(t, err)
	return m
}

func run(t tester, g *gorgonia.ExprGraph, opts ...gorgonia.VMOpt) {
	t.Helper()
	machine := gorgonia.NewTapeMachine(g, opts...)
	defer machine.Close()
	ok(t, machine.RunAll())
}

func typeOf(n *gorgonia.Node) conv.Type {
	if n.Dtype() == gorgonia.Float32 {
		return conv.Float32
	}
	return conv.Float64
}

// dot returns the sum of a node's elements times seeded ones, a cost with a known gradient.
func dot(y *gorgonia.Node, name string, seed int) *gorgonia.Node {
	size := y.Shape().TotalSize()
	weights := graphtest.Variable(y.Graph(), name, graphtest.Seeded(typeOf(y), seed, size))
	return must(gorgonia.Sum(must(gorgonia.HadamardProd(must(gorgonia.Reshape(y, ints{size})), weights))))
}

func grad(t tester, cost *gorgonia.Node, of ...*gorgonia.Node) gorgonia.Nodes {
	t.Helper()
	grads, err := gorgonia.Grad(cost, of...)
	ok(t, err)
	return grads
}

func gradOf(t tester, n *gorgonia.Node) gorgonia.Value {
	t.Helper()
	value, err := n.Grad()
	ok(t, err)
	return value
}

func near(t tester, name string, got, want []float64, tolerance float64) {
	t.Helper()
	if len(got) != len(want) || len(got) == 0 {
		t.Fatalf("%s has %d elements, want %d", name, len(got), len(want))
	}
	if relative := conv.RelativeError(got, want); relative > tolerance {
		t.Errorf("%s has a relative error of %.3g, want at most %g", name, relative, tolerance)
	}
}

func equal(t tester, name string, got, want gorgonia.Value) {
	t.Helper()
	near(t, name, graphtest.Floats(got), graphtest.Floats(want), 1e-12)
}

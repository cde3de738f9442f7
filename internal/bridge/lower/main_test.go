package lower_test

import (
	"math"
	"os"
	"testing"

	"github.com/findconv/findconv/internal/testkit/graphtest"
	"github.com/findconv/findconv/internal/testkit/testenv"
	"github.com/findconv/findconv/machine"
	"gorgonia.org/gorgonia"
)

func TestMain(m *testing.M) {
	os.Setenv("FINDCONV_FIND_MODE", "fast")
	testenv.Main(m)
}

var must = gorgonia.Must

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newMachine(t *testing.T, g *gorgonia.ExprGraph, opts ...machine.Option) *machine.Machine {
	t.Helper()
	m, err := machine.New(g, opts...)
	ok(t, err)
	t.Cleanup(func() { m.Close() })
	return m
}

// run runs a graph once, and checks that nothing was left to its Do.
func run(t *testing.T, g *gorgonia.ExprGraph, opts ...machine.Option) *machine.Machine {
	t.Helper()
	m := newMachine(t, g, opts...)
	ok(t, m.RunAll())
	if count(m, "host") > 0 {
		t.Errorf("an op was left to its Do:\n%v", m.Profile())
	}
	return m
}

// count returns how many steps of a kind the last run had.
func count(m *machine.Machine, kind string) (steps int) {
	for _, step := range m.Profile() {
		if step.Kind == kind {
			steps++
		}
	}
	return steps
}

// near allows an error relative to the largest wanted element, or to 1.
func near(t *testing.T, what string, got, want []float64, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: got %d elements, want %d", what, len(got), len(want))
	}
	scale := 1.0
	for _, w := range want {
		scale = max(scale, math.Abs(w))
	}
	for i := range want {
		if !(math.Abs(got[i]-want[i]) <= tolerance*scale) {
			t.Errorf("%s: element %d of %d is %v, want %v", what, i, len(want), got[i], want[i])
			return
		}
	}
}

func valueOf(n *gorgonia.Node) []float64 { return graphtest.Floats(n.Value()) }

func gradientOf(t *testing.T, n *gorgonia.Node) []float64 {
	t.Helper()
	gradient, err := n.Grad()
	ok(t, err)
	return graphtest.Floats(gradient)
}

package training

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func run(t *testing.T, element conv.Type) Outcome {
	t.Helper()
	o, err := Run(t.Context(), "cpu", element)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func TestEveryWeightLearns(t *testing.T) {
	o := run(t, conv.Float32)
	if len(o.Losses) != Steps || o.Losses[Steps-1] > 0.95*o.Losses[0] {
		t.Errorf("the losses are %v", o.Losses)
	}
	for _, u := range o.updates {
		if slices.Max(u.moves) < 1e-4 {
			t.Errorf("%s moves by %v", u.weight, u.moves)
		}
	}
}

// A GPU rounds otherwise than the CPU. That must never send a gradient another way through the ReLU or the pooling.
func TestRoundingStaysFarBelowTheTolerance(t *testing.T) {
	want := run(t, conv.Float64)
	for seed := range 20 {
		n, err := newNetwork(conv.Float32)
		if err != nil {
			t.Fatal(err)
		}
		for _, w := range n.weights {
			data := w.Value().Data().([]float32)
			for i := range data {
				data[i] *= float32(1 + 4e-6*conv.Seeded(100+seed, i))
			}
		}
		got, err := n.train(t.Context(), "cpu")
		if err != nil {
			t.Fatal(err)
		}
		losses, updates, err := got.Compare(want)
		if err != nil || max(losses, updates) > 1e-4 {
			t.Errorf("seed %d: the errors are %g and %g: %v", seed, losses, updates, err)
		}
	}
}

func TestCompareNamesWhatDiffers(t *testing.T) {
	want := run(t, conv.Float32)
	for text, spoil := range map[string]func(o Outcome){
		"the losses are":      func(o Outcome) { o.Losses[2] *= 1.01 },
		"the update of stem":  func(o Outcome) { clear(o.updates[0].moves[:9]) },
		"the update of scale": func(o Outcome) { o.updates[1].moves[3] = math.NaN() },
	} {
		got := run(t, conv.Float32)
		spoil(got)
		if _, _, err := got.Compare(want); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("error is %v, want %q", err, text)
		}
	}
}

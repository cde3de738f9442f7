package testbench

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/driver/conformance"
	"github.com/pkg/errors"
)

// referencePlan writes the reference, through a change to each element.
type referencePlan struct {
	problem conv.Problem
	change  func(i int, right, before float32) float32
}

func (r referencePlan) Run(_ driver.Stream, args driver.Args) error {
	data := conv.Tensors[float32]{
		X: driver.Elements[float32](args.X), W: driver.Elements[float32](args.W),
		Y: driver.Elements[float32](args.Y), Bias: driver.Elements[float32](args.Bias),
	}
	result := *data.Of(r.problem.Pass.Result())
	for i := range result {
		result[i] = r.change(i, float32(conv.ReferenceAt(r.problem, data, i)), result[i])
	}
	return nil
}

func TestVerify(t *testing.T) {
	// The output is longer than a chunk, and the input than a period.
	p, err := conv.Layer{
		X: []int{3, 1, 200, 231}, W: []int{2, 1, 1, 2}, Groups: 1,
		Epilogue: conv.Epilogue{Bias: true, Rectify: true, Slope: 0.25},
	}.Problem(conv.Forward)
	if err != nil {
		t.Fatal(err)
	}
	r, err := New(cpu.Open(), ForConv(p))
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	type change = func(i int, right, before float32) float32
	where := func(wrong func(i int) bool, value func(right, before float32) float32) change {
		return func(i int, right, before float32) float32 {
			if wrong(i) {
				return value(right, before)
			}
			return right
		}
	}
	all, one := func(int) bool { return true }, func(i int) bool { return i == 270_001 }
	plusOne := func(right, _ float32) float32 { return right + 1 }
	for _, row := range []struct {
		name   string
		change func(int, float32, float32) float32
		wrong  bool
	}{
		{"within the tolerance", where(all, func(right, _ float32) float32 { return right * (1 + 4e-5) }), false},
		{
			"one element unwritten after a right run", where(one, func(_, before float32) float32 { return before }),
			true,
		},
		{"one infinity", where(one, func(_, _ float32) float32 { return float32(math.Inf(1)) }), true},
		{"past the tolerance", where(all, func(right, _ float32) float32 { return right * (1 + 5e-4) }), true},
		{"adds to the result", where(all, func(right, before float32) float32 { return right + before }), true},
		{"the last column", where(func(i int) bool { return i%230 == 229 && i < p.Len(conv.Y)-1 }, plusOne), true},
		{"one stretch of a hundred", where(func(i int) bool { return i/2760 == 57 }, plusOne), true},
	} {
		err := r.Verify(Conv(referencePlan{p, row.change}, p.Pass, 0))
		if errors.As(err, new(Mismatch)) != row.wrong || !row.wrong && err != nil {
			t.Errorf("%s: error is %v", row.name, err)
		}
	}
}

// packingPlan counts how often it packs a filter, and the runs that are given the packed one.
type packingPlan struct{ packs, packedRuns int }

func (p *packingPlan) PackedBytes() int { return 64 }

func (p *packingPlan) Pack(driver.Stream, driver.Buffer, driver.Buffer) error {
	p.packs++
	return nil
}

func (p *packingPlan) Run(_ driver.Stream, args driver.Args) error {
	p.packedRuns += args.Packed.Size() / p.PackedBytes()
	return nil
}

func TestOnlyAFrozenFilterIsPackedBeforeTiming(t *testing.T) {
	for frozen, want := range map[bool]packingPlan{false: {}, true: {packs: 1, packedRuns: 3}} {
		l := conv.Layer{X: []int{1, 8, 4}, W: []int{8, 8, 1}, Groups: 1, ChannelsLast: frozen}
		p, err := l.Problem(conv.Forward)
		if err != nil {
			t.Fatal(err)
		}
		b, err := New(cpu.Open(), ForConv(p))
		if err != nil {
			t.Fatal(err)
		}
		defer b.Close()
		var plan packingPlan
		if _, err := b.Time(Conv(&plan, p.Pass, 0), 3); err != nil || plan != want {
			t.Errorf("%v: got %+v and error %v, want %+v", p, plan, err, want)
		}
	}
}

// planFunc is a plan with a flaw that ordinary data does not show.
type planFunc func(driver.Args) error

func (f planFunc) Run(_ driver.Stream, args driver.Args) error { return f(args) }

func probed(t *testing.T, p conv.Problem, flaw func(args driver.Args, result []float32)) error {
	b, err := New(cpu.Open(), ForConv(p))
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	subject := Conv(planFunc(func(args driver.Args) error {
		err := referencePlan{p, func(_ int, right, _ float32) float32 { return right }}.Run(nil, args)
		flaw(args, driver.Elements[float32](*args.Of(p.Pass.Result())))
		return err
	}), p.Pass, 0)
	if err := b.Verify(subject); err != nil {
		t.Fatalf("%v, on ordinary data: %v", p, err)
	}
	return b.Verify(subject.Probed(p))
}

func TestProbesPassTheReference(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for checked := 0; checked < 200; {
		if p := conformance.Random(rng, conv.Float32, conv.Exact); p.FLOP() < 1e5 {
			checked++
			if err := probed(t, p, func(driver.Args, []float32) {}); err != nil {
				t.Errorf("%v: %v", p, err)
			}
		}
	}
}

func TestProbesCatchWhatOrdinaryDataHides(t *testing.T) {
	for _, pass := range conv.Passes {
		p, err := conv.Layer{X: []int{2, 4, 9, 8}, W: []int{6, 2, 3, 2}, Groups: 2}.Problem(pass)
		if err != nil {
			t.Fatal(err)
		}
		for want, flaw := range map[string]func(driver.Args, []float32){
			"a NaN reached": func(_ driver.Args, result []float32) {
				for _, v := range result {
					result[0] += 0 * v
				}
			},
			"a NaN reached 0": func(_ driver.Args, result []float32) {
				for i, v := range result {
					if math.IsNaN(float64(v)) {
						result[i] = 0
					}
				}
			},
			"equal terms": func(args driver.Args, result []float32) {
				if first := driver.Elements[float32](*args.Of(pass.Operands()[0])); first[0] == first[1] {
					result[0] *= 1.1
				}
			},
		} {
			if err := probed(t, p, flaw); !errors.As(err, new(Mismatch)) || !strings.Contains(err.Error(), want) {
				t.Errorf("%v: error is %v, want %q", pass, err, want)
			}
		}
	}
}

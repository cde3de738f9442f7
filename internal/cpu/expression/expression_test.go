package expression_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/cpu/expression"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/driver/conformance"
	"github.com/findconv/findconv/internal/expr"
)

var types = []conv.Type{conv.Float32, conv.Float64}

func TestConformance(t *testing.T) {
	for _, isa := range simd.Available() {
		t.Run(isa.Name, func(t *testing.T) {
			t.Parallel()
			o := conformance.Options{Random: 100, Once: true}
			if testing.Short() {
				o = conformance.Options{Random: 20, MaxFLOP: 10000, Once: true}
			}
			for _, o.Type = range types {
				if err := conformance.RunExpressions(cpu.Open(), expression.New(isa), o).Err(); err != nil {
					t.Error(err)
				}
			}
		})
	}
}

func TestSameBitsAtAnyThreadCount(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, c := range conformance.ExpressionCases(conformance.Options{}) {
		if c.Kernel.Points() < 30000 {
			continue
		}
		var outputs [2][][]byte
		for i, threads := range []int{1, 5} {
			runtime.GOMAXPROCS(threads)
			plans, err := expression.New(simd.Available()[0]).Prepare(c.Kernel)
			if err == nil {
				outputs[i], err = c.Outputs(cpu.Open(), plans[0])
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		if !slices.EqualFunc(outputs[0], outputs[1], bytes.Equal) {
			t.Errorf("%v differs between one thread and five", c)
		}
	}
}

// drawCode returns a kernel of operators that round exactly. Some of its outputs may share the first inputs' buffers.
func drawCode(rng *rand.Rand) expr.Kernel {
	ops := []expr.Op{
		expr.Add, expr.Sub, expr.Mul, expr.Add, expr.Sub, expr.Mul, expr.Div, expr.Less, expr.LessEqual, expr.Equal,
		expr.NotEqual, expr.Select, expr.Select, expr.Max, expr.Min, expr.Neg, expr.Abs, expr.Floor,
		expr.Sqrt, expr.Sin,
	}
	b := newBuilder(conv.Float64, 1+rng.IntN(8), 1+rng.IntN(1+rng.IntN(300)))
	values := []int{b.load(), b.load(), b.load(), b.load(0), b.load(1), b.constant(0), b.constant(1.5), b.scalar(1)}
	pick := func() int { return values[len(values)-1-rng.IntN(1+rng.IntN(len(values)))] }
	for range rng.IntN(25) {
		op, args := ops[rng.IntN(len(ops))], []int{pick(), pick(), pick()}
		switch {
		case rng.IntN(10) == 0:
			op, args[0] = expr.Select, b.op(expr.Less, args[0], b.scalar(0))
			args[1] = b.op(expr.Mul, args[2], b.constant(0.1))
		case op == expr.Div:
			// Which zero Max gives is open, and must not choose the sign of an infinity.
			args[1] = b.op(expr.Abs, args[1])
		}
		values = append(values, b.op(op, args...))
		rng.Shuffle(len(values)-1, func(i, j int) { values[i], values[j] = values[j], values[i] })
	}
	for range 1 + rng.IntN(4) {
		b.store(pick())
	}
	axis := rng.IntN(2)
	for range rng.IntN(3) {
		b.reduce([]expr.Reduction{expr.Sum, expr.Greatest}[rng.IntN(2)], b.op(expr.Mul, pick(), pick()), axis)
	}
	return b.Kernel
}

// Ordering, hoisting and fusing must change no bit outside sums,
// nor let an output overwrite an input that is still to be read.
func TestDrawnCodeIsExact(t *testing.T) {
	for _, isa := range simd.Available() {
		rng := rand.New(rand.NewPCG(3, 4))
		for range 600 {
			k := drawCode(rng)
			plan, args := prepare[float64](t, isa, k, func(_, _ int) float64 { return rng.NormFloat64() })
			var inputs, want [][]float64
			for _, in := range args.Inputs {
				inputs = append(inputs, slices.Clone(driver.Elements[float64](in)))
			}
			for i, out := range k.Outputs {
				want = append(want, make([]float64, out.Extent(k.Shape)))
				if i < 3 && out.Reduction == expr.None && rng.IntN(2) == 0 {
					args.Outputs[i] = args.Inputs[i]
				}
			}
			expr.Reference(k, inputs, want, args.Scalars, nil)
			if err := plan.Run(nil, args); err != nil {
				t.Fatal(err)
			}
			for i, out := range args.Outputs {
				equal := func(a, b float64) bool {
					return a == b || math.IsNaN(a) && math.IsNaN(b) ||
						k.Outputs[i].Reduction == expr.Sum && math.Abs(a-b) < 1e-9*max(math.Abs(b), 1)
				}
				if !slices.EqualFunc(driver.Elements[float64](out), want[i], equal) {
					t.Fatalf("%s: output %d of %v is wrong", isa.Name, i, k)
				}
			}
		}
	}
}

func TestFunctionsOnManyArguments(t *testing.T) {
	for _, isa := range simd.Available() {
		if isa.Float32.Assembled() {
			checkFunctions[float32](t, isa, conv.Float32)
			checkFunctions[float64](t, isa, conv.Float64)
		}
	}
}

func checkFunctions[T conv.Float](t *testing.T, isa simd.ISA, typ conv.Type) {
	rng, points := rand.New(rand.NewPCG(5, 6)), 100_000
	if testing.Short() {
		points = 3000
	}
	for _, op := range []expr.Op{
		expr.Exp, expr.Expm1, expr.Log, expr.Log1p, expr.Tanh, expr.Sigmoid, expr.Erf, expr.Pow,
	} {
		b := newBuilder(typ, points)
		b.store(b.op(op, b.load(), b.load()))
		plan, args := prepare[T](t, isa, b.Kernel, func(_, _ int) float64 {
			return math.Ldexp(rng.NormFloat64(), int(3*rng.NormFloat64()))
		})
		if err := plan.Run(nil, args); err != nil {
			t.Fatal(err)
		}
		x, y := driver.Elements[T](args.Inputs[0]), driver.Elements[T](args.Inputs[1])
		for i, got := range driver.Elements[T](args.Outputs[0]) {
			operands := [3]float64{float64(x[i]), float64(y[i])}
			if !conformance.OperatorAccepts(typ, op, operands, float64(got)) {
				t.Errorf("%s: %v%v is %v in %v", isa.Name, op, operands[:op.Arity()], got, typ)
				break
			}
		}
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	b := newBuilder(conv.Float32, 40, 50)
	b.reduce(expr.Variance, b.op(expr.Mul, b.op(expr.Add, b.load(), b.load()), b.scalar(1)), 0)
	b.Inputs[1].Random = true
	for want, spoil := range map[string]func(*driver.ExpressionArgs){
		"input 0 has 7996 bytes": func(a *driver.ExpressionArgs) { a.Inputs[0] = a.Inputs[0].Slice(0, 7996) },
		"output 0 has 0 bytes":   func(a *driver.ExpressionArgs) { a.Outputs[0] = driver.Buffer{} },
		"got 1 inputs":           func(a *driver.ExpressionArgs) { a.Inputs = a.Inputs[:1] },
		"and 1 scalars":          func(a *driver.ExpressionArgs) { a.Scalars = a.Scalars[:1] },
		"has no key":             func(a *driver.ExpressionArgs) { a.Keys = nil },
		"the workspace has 0":    func(a *driver.ExpressionArgs) { a.Workspace = driver.Buffer{} },
	} {
		plan, args := prepare[float32](t, simd.Available()[0], b.Kernel, func(_, _ int) float64 { return 1 })
		spoil(&args)
		if err := plan.Run(nil, args); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}

package expression_test

import (
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu"
	"github.com/findconv/findconv/internal/cpu/expression"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/expr"
)

// builder appends to a kernel of packed tensors. Its methods return places in the code.
type builder struct{ expr.Kernel }

func newBuilder(t conv.Type, shape ...int) *builder {
	return &builder{expr.Kernel{Type: t, Shape: shape}}
}

// packed returns the view of a tensor that lacks some axes.
func (b *builder) packed(without []int) expr.View {
	v, stride := expr.View{Strides: make([]int, len(b.Shape))}, 1
	for axis, size := range slices.Backward(b.Shape) {
		if !slices.Contains(without, axis) {
			v.Strides[axis] = stride
			stride *= size
		}
	}
	return v
}

func (b *builder) emit(in expr.Instruction) int {
	b.Code = append(b.Code, in)
	return len(b.Code) - 1
}

func (b *builder) load(without ...int) int {
	b.Inputs = append(b.Inputs, expr.Input{View: b.packed(without)})
	return b.emit(expr.Instruction{Op: expr.Load, Index: len(b.Inputs) - 1})
}

func (b *builder) constant(x float64) int { return b.emit(expr.Instruction{Op: expr.Const, Value: x}) }
func (b *builder) scalar(i int) int       { return b.emit(expr.Instruction{Op: expr.Scalar, Index: i}) }

func (b *builder) op(op expr.Op, args ...int) int {
	in := expr.Instruction{Op: op}
	copy(in.Args[:], args)
	return b.emit(in)
}

func (b *builder) store(value int) { b.reduce(expr.None, value) }

func (b *builder) reduce(r expr.Reduction, value int, axes ...int) {
	b.Outputs = append(b.Outputs, expr.Output{View: b.packed(axes), Value: value, Reduction: r})
}

// prepare returns a plan, and arguments for it whose inputs are filled by a function.
func prepare[T conv.Float](
	t testing.TB, isa simd.ISA, k expr.Kernel, fill func(input, i int) float64,
) (driver.ExpressionPlan, driver.ExpressionArgs) {
	t.Helper()
	plans, err := expression.New(isa).Prepare(k)
	if err != nil {
		t.Fatal(err)
	}
	allocate := func(bytes int) driver.Buffer {
		b, err := cpu.Open().Alloc(bytes)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { cpu.Open().Free(b) })
		return b
	}
	args := driver.ExpressionArgs{
		Scalars: []float64{0.5, 0.25}, Keys: make([]uint64, len(k.Inputs)), Workspace: allocate(plans[0].Workspace()),
	}
	for input, in := range k.Inputs {
		args.Inputs = append(args.Inputs, allocate(in.Extent(k.Shape)*k.Type.Size()))
		values := driver.Elements[T](args.Inputs[input])
		for i := range values {
			values[i] = T(fill(input, i))
		}
	}
	for _, out := range k.Outputs {
		args.Outputs = append(args.Outputs, allocate(out.Extent(k.Shape)*k.Type.Size()))
	}
	return plans[0], args
}

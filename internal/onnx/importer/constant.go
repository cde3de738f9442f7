package importer

import (
	"math"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/onnx/file"
	"github.com/pkg/errors"
)

func init() {
	register(map[string]operator{
		"Constant": constant, "ConstantOfShape": constantOfShape, "Range": numberRange, "If": branch,
		"Shape": shapeOf,
		"Size": func(n *node) *ir.Value {
			n.dtype = file.Int64
			return n.Constant(float64(n.maybeEmpty(0).Size()), conv.Float64, nil)
		},
	})
}

// tensor returns a constant of the model's. A single number needs no memory.
func (g *Graph) tensor(t *file.Tensor) Value {
	require(t.Type.Supported(), "tensor %q is %v, which is not supported", t.Name, t.Type)
	carrier, index := t.Type.Carrier(), len(g.Inputs)
	switch size := ir.Size(t.Shape); {
	case size == 0:
		return Value{t.Type, g.Constant(0, carrier, t.Shape)}
	case g.config.Trainable[t]:
		g.Inputs = append(g.Inputs, Input{Tensor: t})
		return Value{t.Type, g.Input(index, carrier, t.Shape)}
	case size == 1:
		return Value{t.Type, g.Constant(t.Data.At(carrier, 0), carrier, t.Shape)}
	}
	g.Inputs = append(g.Inputs, Input{Tensor: t})
	return Value{t.Type, g.FrozenInput(index, carrier, t.Shape)}
}

// table returns a constant that has been worked out here.
func (g *Graph) table(t conv.Type, shape []int, element func(i int) float64) *ir.Value {
	g.checkSize(shape)
	g.spend(ir.Size(shape))
	dtype := [...]file.Type{conv.Float32: file.Float32, conv.Float64: file.Float64}[t]
	return g.tensor(file.NewTensor(dtype, shape, element)).Value
}

// spend counts numbers that are worked out here, so that a hostile model cannot take long.
func (g *Graph) spend(numbers int) {
	const most = 256 << 20
	g.spent += 8 * numbers
	if limit := min(most, g.config.MemoryLimit); g.spent > limit {
		check(errors.Wrapf(file.ErrTooLarge, "the model's shapes, indices and tables take over %d bytes", limit))
	}
}

func constant(n *node) *ir.Value {
	for name, a := range n.Attributes {
		shape := []int{len(a.Ints) + len(a.Floats)}
		if name == "value_int" || name == "value_float" {
			shape = nil
		}
		switch name {
		case "value":
			require(a.Tensor != nil, "it has no tensor")
			v := n.tensor(a.Tensor)
			n.dtype = v.Dtype
			return v.Value
		case "value_int", "value_ints":
			n.dtype = file.Int64
			return n.table(conv.Float64, shape, func(i int) float64 { return float64(append(a.Ints, 0)[i]) })
		case "value_float", "value_floats":
			n.dtype = file.Float32
			return n.table(conv.Float32, shape, func(i int) float64 { return append(a.Floats, 0)[i] })
		}
	}
	panic(failure{errors.Wrap(ErrUnsupported, "its kind of value")})
}

func constantOfShape(n *node) *ir.Value {
	shape, number := n.integers(0), 0.0
	n.checkSize(shape)
	n.dtype = file.Float32
	if t := n.attribute("value").Tensor; t != nil {
		require(t.Type.Supported() && ir.Size(t.Shape) == 1, "its value is %v %v: want one number", t.Type, t.Shape)
		n.dtype, number = t.Type, t.Data.At(t.Type.Carrier(), 0)
	}
	return n.Constant(number, n.dtype.Carrier(), shape)
}

func numberRange(n *node) *ir.Value {
	start, limit, step := n.number(0, 0), n.number(1, 0), n.number(2, 1)
	count := max(math.Ceil((limit-start)/step), 0)
	require(count <= conv.MaxElements, "there is no counting from %v to %v in steps of %v", start, limit, step)
	return n.table(n.dtype.Carrier(), []int{int(count)}, func(i int) float64 { return start + float64(i)*step })
}

func shapeOf(n *node) *ir.Value {
	shape := n.maybeEmpty(0).Shape
	start := clampIndex(n.int("start", 0), len(shape), 0, len(shape))
	end := clampIndex(n.int("end", len(shape)), len(shape), 0, len(shape))
	shape, n.dtype = shape[start:max(start, end)], file.Int64
	return n.table(conv.Float64, []int{len(shape)}, func(i int) float64 { return float64(shape[i]) })
}

// clampIndex counts a negative index from the end, and then keeps it within bounds.
func clampIndex(i, size, low, high int) int {
	if i < 0 {
		i += size
	}
	return max(min(i, high), low)
}

// maxKnownInput is the most elements that an input may have for a shape to depend on them.
const maxKnownInput = 64

// evaluate returns the elements of a value that must be known in advance.
func (g *Graph) evaluate(v *ir.Value) []float64 {
	if !v.Frozen {
		needs := new(NeedsValuesError)
		for _, in := range ir.Needed(v) {
			if in.Kind == ir.Input && !in.Frozen {
				name := g.Inputs[in.Index].Name
				if name == "" || in.Size() > maxKnownInput {
					check(errors.Wrap(ErrUnsupported, "a shape or a setting that depends on data"))
				}
				needs.Inputs = append(needs.Inputs, name)
			}
		}
		check(needs)
	}
	if g.evaluated[v] == nil {
		g.spend(v.Size())
		g.evaluated[v] = g.compute(v)
	}
	return g.evaluated[v]
}

func (g *Graph) compute(v *ir.Value) []float64 {
	if v.Kind == ir.Reshape {
		return g.evaluate(v.Inputs[0])
	}
	var inputs [][]float64
	for _, in := range v.Inputs {
		inputs = append(inputs, g.evaluate(in))
	}
	if v.Kind != ir.Input {
		elements, err := v.Reference(inputs)
		check(errors.WithMessage(err, "working out a shape or a setting"))
		return elements
	}
	return widen(v.Type, g.Inputs[v.Index].Tensor.Data)
}

func widen(t conv.Type, memory driver.Buffer) []float64 {
	elements := make([]float64, memory.Size()/t.Size())
	for i := range elements {
		elements[i] = memory.At(t, i)
	}
	return elements
}

// reader gives the elements of one of a function's inputs.
type reader func(i int) float64

// onHost returns a tensor whose elements are worked out in Go, for the rare operators that no kernel has.
// The function may fail with require.
func (g *Graph) onHost(
	name string, t conv.Type, shape []int, inputs []*ir.Value, element func(in []reader, i int) float64,
) *ir.Value {
	readers := make([]reader, len(inputs))
	if !slices.ContainsFunc(inputs, func(v *ir.Value) bool { return !v.Frozen }) {
		for j, v := range inputs {
			if base := v.Base(); base.Kind == ir.Input { // which may be a large table, of which little is read
				data := g.Inputs[base.Index].Tensor.Data
				readers[j] = func(i int) float64 { return data.At(v.Type, i) }
			} else {
				elements := g.evaluate(v)
				readers[j] = func(i int) float64 { return elements[i] }
			}
		}
		return g.table(t, shape, func(i int) float64 { return element(readers, i) })
	}
	g.checkSize(shape)
	var types []conv.Type
	for _, v := range inputs {
		types = append(types, v.Type)
	}
	do := func(operands, results []driver.Buffer) (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = errors.Errorf("%v", cause)
			}
		}()
		readers := make([]reader, len(operands))
		for j, memory := range operands {
			readers[j] = func(i int) float64 { return memory.At(types[j], i) }
		}
		for i := range results[0].Size() / t.Size() {
			results[0].Set(t, i, element(readers, i))
		}
		return nil
	}
	return g.Step(&engine.Host{Name: name, Do: do}, t, shape, inputs...)
}

// mapOnHost applies a function to each element.
func (g *Graph) mapOnHost(name string, t conv.Type, v *ir.Value, f func(float64) float64) *ir.Value {
	if v.Kind == ir.Constant {
		return g.Constant(f(v.Number), t, v.Shape)
	}
	return g.onHost(name, t, v.Shape, []*ir.Value{v}, func(in []reader, i int) float64 { return f(in[0](i)) })
}

// convert returns the same numbers in another float type.
func (g *Graph) convert(v *ir.Value, t conv.Type) *ir.Value {
	if v.Type == t {
		return v
	}
	return g.mapOnHost("convert", t, v, func(x float64) float64 { return x })
}

func truncate(v *ir.Value) *ir.Value {
	return v.Less(v.Filled(0)).Select(v.Map(expr.Ceil), v.Map(expr.Floor))
}

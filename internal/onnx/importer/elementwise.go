package importer

import (
	"math"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/ir"
	"github.com/findconv/findconv/internal/onnx/file"
	"github.com/x448/float16"
)

func init() {
	for name, op := range map[string]expr.Op{
		"Abs": expr.Abs, "Neg": expr.Neg, "Floor": expr.Floor, "Ceil": expr.Ceil, "Sqrt": expr.Sqrt, "Exp": expr.Exp,
		"Log": expr.Log, "Tanh": expr.Tanh, "Sigmoid": expr.Sigmoid, "Erf": expr.Erf, "Sin": expr.Sin, "Cos": expr.Cos,
	} {
		operators[name] = unary(func(_ *node, x *ir.Value) *ir.Value { return x.Map(op) })
	}
	for name, f := range map[string]func(float64) float64{
		"Tan": math.Tan, "Asin": math.Asin, "Acos": math.Acos, "Atan": math.Atan,
		"Sinh": math.Sinh, "Cosh": math.Cosh, "Asinh": math.Asinh, "Acosh": math.Acosh, "Atanh": math.Atanh,
	} {
		operators[name] = unary(func(n *node, x *ir.Value) *ir.Value { return n.mapOnHost(name, x.Type, x, f) })
	}
	register(map[string]operator{
		"Reciprocal": unary(func(_ *node, x *ir.Value) *ir.Value { return x.Filled(1).Div(x) }),
		"Sign":       unary(sign), "Round": unary(round),
		"Not":   test(func(_ *node, x *ir.Value) *ir.Value { return equal(x, x.Filled(0)) }),
		"IsNaN": test(func(_ *node, x *ir.Value) *ir.Value { return ir.Apply(expr.NotEqual, x, x) }),
		"IsInf": test(isInf),

		"Add": arithmetic(expr.Add), "Sub": arithmetic(expr.Sub),
		"Mul": arithmetic(expr.Mul), "Div": arithmetic(expr.Div),
		"Sum": arithmetic(expr.Add), "Max": arithmetic(expr.Max), "Min": arithmetic(expr.Min),
		"Mean": func(n *node) *ir.Value { return arithmetic(expr.Add)(n).Times(1 / float64(len(n.inputs))) },
		"Pow":  power, "Mod": remainder,

		"Equal": compare(expr.Equal, false), "Xor": compare(expr.NotEqual, false),
		"Less": compare(expr.Less, false), "LessOrEqual": compare(expr.LessEqual, false),
		"Greater": compare(expr.Less, true), "GreaterOrEqual": compare(expr.LessEqual, true),
		"And": compare(expr.Min, false), "Or": compare(expr.Max, false),

		"Where": where, "Clip": clip,
		"Cast": func(n *node) *ir.Value { return n.cast(file.Type(n.int("to", 0))) },
		"CastLike": func(n *node) *ir.Value {
			n.maybeEmpty(1)
			return n.cast(n.inputs[1].Dtype)
		},
	})
}

func unary(f func(n *node, x *ir.Value) *ir.Value) operator {
	return func(n *node) *ir.Value {
		x := n.maybeEmpty(0)
		if x.Size() == 0 {
			return x
		}
		return f(n, x)
	}
}

// test is unary for an operator that gives booleans.
func test(f func(n *node, x *ir.Value) *ir.Value) operator {
	return func(n *node) *ir.Value {
		n.dtype = file.Bool
		return unary(f)(n)
	}
}

func equal(a, b *ir.Value) *ir.Value { return ir.Apply(expr.Equal, a, b) }

func sign(_ *node, x *ir.Value) *ir.Value {
	zero := x.Filled(0)
	return zero.Less(x).Select(x.Filled(1), x.Less(zero).Select(x.Filled(-1), x))
}

// round takes a half to the even neighbour, by adding a number so large that no fraction survives.
func round(_ *node, x *ir.Value) *ir.Value {
	large := x.Filled([...]float64{conv.Float32: 1 << 23, conv.Float64: 1 << 52}[x.Type])
	size := x.Map(expr.Abs)
	rounded := size.Less(large).Select(size.Add(large).Sub(large), size)
	return x.Map(expr.Signbit).Select(rounded.Map(expr.Neg), rounded)
}

func isInf(n *node, x *ir.Value) *ir.Value {
	found := x.Filled(0)
	if n.flag("detect_positive", true) {
		found = found.Add(equal(x, x.Filled(math.Inf(1))))
	}
	if n.flag("detect_negative", true) {
		found = found.Add(equal(x, x.Filled(math.Inf(-1))))
	}
	return found
}

// broadcastShape is the shape that NumPy's rules give to several.
func broadcastShape(shapes ...[]int) []int {
	common := []int{}
	for _, shape := range shapes {
		common = append(slices.Repeat([]int{1}, max(len(shape)-len(common), 0)), common...)
		for axis, size := range shape {
			at := len(common) - len(shape) + axis
			require(size == common[at] || size == 1 || common[at] == 1,
				"the shapes %v cannot be broadcast together", shapes)
			if size != 1 {
				common[at] = size
			}
		}
	}
	return common
}

// operands returns all the inputs, broadcast to one shape and in one float type.
func (n *node) operands(t conv.Type) []*ir.Value {
	var values []*ir.Value
	var shapes [][]int
	for i := range max(len(n.inputs), 1) {
		v := n.convert(n.maybeEmpty(i), t)
		if i == 1 && n.flag("broadcast", false) && n.Attributes["axis"] != nil { // as it was before opset 7
			after := len(shapes[0]) - axisOf(n.int("axis", 0), len(shapes[0])) - len(v.Shape)
			v = v.Reshape(append(slices.Clone(v.Shape), slices.Repeat([]int{1}, max(after, 0))...)...)
		}
		values, shapes = append(values, v), append(shapes, v.Shape)
	}
	shape := broadcastShape(shapes...)
	n.checkSize(shape)
	for i, v := range values {
		if ir.Size(shape) == 0 {
			values[i] = n.Constant(0, t, shape)
		} else {
			values[i] = v.Broadcast(shape)
		}
	}
	return values
}

// carrier returns a float type that holds all the inputs from one on, and for booleans needs the least converting.
func (n *node) carrier(first int) conv.Type {
	t := n.maybeEmpty(first).Type
	for i := first; i < len(n.inputs); i++ {
		if v := n.maybeEmpty(i); n.inputs[i].Dtype != file.Bool {
			t = max(t, v.Type)
		} else if !v.Frozen {
			return v.Type
		}
	}
	return t
}

// arithmetic applies an operator to its inputs, from left to right.
func arithmetic(op expr.Op) operator {
	return func(n *node) *ir.Value {
		values := n.operands(n.dtype.Carrier())
		result := values[0]
		for _, v := range values[1:] {
			result = ir.Apply(op, result, v)
		}
		if op == expr.Div && !n.dtype.IsFloat() {
			result = truncate(result)
		}
		if op == expr.Max || op == expr.Min {
			return result
		}
		return wrapAround(result, n.dtype)
	}
}

// wrapAround gives whole numbers the overflow of a narrow integer type.
func wrapAround(v *ir.Value, t file.Type) *ir.Value {
	bounds := map[file.Type][2]float64{
		file.Uint8: {0, 1 << 8}, file.Int8: {-1 << 7, 1 << 8},
		file.Uint16: {0, 1 << 16}, file.Int16: {-1 << 15, 1 << 16},
	}
	bound, isNarrow := bounds[t]
	if !isNarrow {
		return v
	}
	least, count := bound[0], bound[1]
	return v.Sub(v.Plus(-least).Times(1 / count).Map(expr.Floor).Times(count))
}

func power(n *node) *ir.Value {
	values := n.operands(n.dtype.Carrier())
	require(len(values) == 2, "it has %d inputs: want 2", len(values))
	x, exponent := values[0], values[1]
	var result *ir.Value
	if exponent.Is(3) { // as in GELU, where a true power would take most of the time
		result = x.Mul(x).Mul(x)
	} else {
		result = ir.Apply(expr.Pow, x, exponent)
	}
	// A power is good to a few units in the last place, and may fall just short of a whole number.
	if !n.dtype.IsFloat() {
		return truncate(result.Times(1 + 0x1p-48))
	}
	return result
}

func remainder(n *node) *ir.Value {
	values, likeC := n.operands(n.dtype.Carrier()), n.flag("fmod", false)
	require(len(values) == 2, "it has %d inputs: want 2", len(values))
	return n.onHost("Mod", values[0].Type, values[0].Shape, values, func(in []reader, i int) float64 {
		divisor := in[1](i)
		rest := math.Mod(in[0](i), divisor)
		if !likeC && rest != 0 && rest < 0 != (divisor < 0) {
			return rest + divisor
		}
		return rest
	})
}

func compare(op expr.Op, swapped bool) operator {
	return func(n *node) *ir.Value {
		values := n.operands(n.carrier(0))
		require(len(values) == 2, "it has %d inputs: want 2", len(values))
		if swapped {
			slices.Reverse(values)
		}
		n.dtype = file.Bool
		return ir.Apply(op, values...)
	}
}

func where(n *node) *ir.Value {
	require(len(n.inputs) == 3, "it has %d inputs: want 3", len(n.inputs))
	n.dtype = n.inputs[1].Dtype
	return ir.Apply(expr.Select, n.operands(n.carrier(1))...)
}

func clip(n *node) *ir.Value {
	x := n.maybeEmpty(0)
	for i, op := range []expr.Op{expr.Max, expr.Min} {
		switch name := [...]string{"min", "max"}[i]; {
		case n.opset < 11 && n.Attributes[name] != nil:
			x = ir.Apply(op, x, x.Filled(n.real(name, 0)))
		case n.has(i+1) && x.Size() > 0:
			require(n.in(i+1).Size() == 1, "its %s has the shape %v: want one number", name, n.in(i+1).Shape)
			x = ir.Apply(op, x, n.convert(n.in(i+1), x.Type).Reshape())
		}
	}
	return x
}

// cast keeps 16-bit floats in float32. It rounds to them only what was not one already.
func (n *node) cast(to file.Type) *ir.Value {
	from, x := n.dtype, n.maybeEmpty(0)
	require(to.Supported(), "a cast to %v is not supported", to)
	n.dtype = to
	switch {
	case to == from:
		return x
	case to == file.Bool:
		return ir.Apply(expr.NotEqual, x, x.Filled(0))
	case to == file.Float16:
		return n.mapOnHost("Cast", conv.Float32, x, func(x float64) float64 {
			return float64(float16.Fromfloat32(float32(x)).Float32())
		})
	case to == file.BFloat16:
		return n.mapOnHost("Cast", conv.Float32, x, roundToBFloat16)
	case to.IsFloat():
		return n.convert(x, to.Carrier())
	case from.IsFloat():
		x = truncate(x)
	}
	return wrapAround(x, to)
}

func roundToBFloat16(x float64) float64 {
	if math.IsNaN(x) {
		return x
	}
	bits := math.Float32bits(float32(x))
	return float64(math.Float32frombits((bits + 0x7FFF + bits>>16&1) &^ 0xFFFF))
}

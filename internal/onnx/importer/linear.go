package importer

import (
	"slices"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/ir"
)

func init() {
	register(map[string]operator{
		"Conv":          func(n *node) *ir.Value { return n.convolve(false) },
		"ConvTranspose": func(n *node) *ir.Value { return n.convolve(true) },
		"Gemm":          gemm, "MatMul": matMul,
	})
}

func (n *node) autoPad() conv.AutoPad {
	rule := n.text("auto_pad", "NOTSET")
	i := slices.Index([]string{"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}, rule)
	require(i >= 0, "the padding %q is unknown", rule)
	return [...]conv.AutoPad{conv.ExplicitPad, conv.ExplicitPad, conv.SameUpper, conv.SameLower}[i]
}

// pads returns the padding at the start and at the end of each spatial axis, where no rule replaces it.
func (n *node) pads(rank int) (start, end []int) {
	pads := n.attribute("pads").Ints
	if len(pads) == 0 || n.text("auto_pad", "NOTSET") != "NOTSET" {
		return make([]int, rank), make([]int, rank)
	}
	require(len(pads) == 2*rank, "the pads %v do not fit %d spatial axes", pads, rank)
	return slices.Clone(pads[:rank]), slices.Clone(pads[rank:])
}

// perAxis returns an attribute that has a number for each spatial axis.
func (n *node) perAxis(name string, rank, missing int) []int {
	numbers := n.attribute(name).Ints
	if len(numbers) == 0 {
		return slices.Repeat([]int{missing}, rank)
	}
	require(len(numbers) == rank && slices.Min(numbers) >= missing && slices.Max(numbers) < 1<<24,
		"its %s are %v: want %d numbers of at least %d", name, numbers, rank, missing)
	return slices.Clone(numbers)
}

func spatialRank(x *ir.Value) int {
	require(len(x.Shape) >= 3 && len(x.Shape) <= 5, "the input %v does not have one to three spatial axes", x.Shape)
	return len(x.Shape) - 2
}

func (n *node) convolve(transposed bool) *ir.Value {
	inputs := []*ir.Value{n.float(0), n.float(1)}
	x, w := inputs[0], inputs[1]
	rank := spatialRank(x)
	l := conv.Layer{
		X: x.Shape, W: w.Shape, Groups: n.int("group", 1), Transposed: transposed, Type: x.Type, AutoPad: n.autoPad(),
		Stride: n.perAxis("strides", rank, 1), Dilation: n.perAxis("dilations", rank, 1),
	}
	require(len(w.Shape) == len(x.Shape), "the filter %v does not fit the input %v", w.Shape, x.Shape)
	if l.AutoPad == conv.ExplicitPad {
		l.Pad, l.PadEnd = n.pads(rank)
	}
	if transposed {
		l.OutputPad = n.perAxis("output_padding", rank, 0)
		n.fitOutputShape(&l)
	}
	if l.Bias = n.has(2); l.Bias {
		inputs = append(inputs, n.float(2))
	}
	if x.Type == conv.Float32 {
		l.Precision = n.config.Precision
	}
	p, err := l.Problem(conv.Forward)
	check(err)
	// PyTorch's newer exporter may give two convolutions of one input the same bias, whatever their channels.
	// ONNX Runtime reads as much as it needs, so such files are in use.
	if l.Bias && len(inputs[2].Shape) == 1 && inputs[2].Size() > p.BiasLen() {
		config.Log().Warn("findconv: a bias is too long, so the model may have been exported wrongly; using its start",
			"node", Describe(n.Node), "length", inputs[2].Size(), "channels", p.BiasLen())
		inputs[2] = inputs[2].Slice(0, 0, p.BiasLen(), 1)
	}
	require(!l.Bias || inputs[2].Size() == p.BiasLen(), "the bias does not have the output's %d channels", p.BiasLen())
	return ir.Convolve(engine.Convolution{Problem: p, Options: n.config.Options(n.Node)}, inputs...)
}

// fitOutputShape sets the padding of a transposed convolution that gives its output's size.
func (n *node) fitOutputShape(l *conv.Layer) {
	rank, wanted := len(l.X)-2, n.attribute("output_shape").Ints
	if len(wanted) == 0 {
		return
	}
	require(len(wanted) == rank || len(wanted) == rank+2,
		"the output's shape %v does not fit the input %v", wanted, l.X)
	l.Pad, l.PadEnd = make([]int, rank), make([]int, rank)
	for axis, size := range wanted[len(wanted)-rank:] {
		full := (l.X[2+axis]-1)*l.Stride[axis] + (l.W[2+axis]-1)*l.Dilation[axis] + 1 + l.OutputPad[axis]
		excess := max(full-size, 0)
		l.OutputPad[axis] += max(size-full, 0)
		l.Pad[axis], l.PadEnd[axis] = excess-excess/2, excess/2
		if l.AutoPad == conv.SameUpper {
			l.Pad[axis], l.PadEnd[axis] = l.PadEnd[axis], l.Pad[axis]
		}
	}
	l.AutoPad = conv.ExplicitPad
}

// multiply is ir.MatMul with the model's settings.
func (n *node) multiply(a, b *ir.Value) *ir.Value {
	require(a.Shape[len(a.Shape)-1] == b.Shape[len(b.Shape)-2], "%v cannot be multiplied by %v", a.Shape, b.Shape)
	plain := ir.MatMul(a, b)
	p := plain.Work.(engine.Product)
	p.Options = n.config.Options(n.Node)
	if a.Type == conv.Float32 {
		p.Geometry.Precision = n.config.Precision
	}
	return n.Step(p, plain.Type, plain.Shape, plain.Inputs...)
}

func gemm(n *node) *ir.Value {
	a, b := n.float(0), n.float(1)
	require(len(a.Shape) == 2 && len(b.Shape) == 2, "%v and %v are not both matrices", a.Shape, b.Shape)
	if n.flag("transA", false) {
		a = a.TransposeMatrices()
	}
	if n.flag("transB", false) {
		b = b.TransposeMatrices()
	}
	y := n.multiply(a, b).Times(n.real("alpha", 1))
	if beta := n.real("beta", 1); n.has(2) && beta != 0 {
		c := n.float(2)
		require(slices.Equal(broadcastShape(y.Shape, c.Shape), y.Shape), "%v cannot be added to %v", c.Shape, y.Shape)
		return y.Add(c.Times(beta))
	}
	return y
}

// matMul follows NumPy: a vector gains an axis for the product, and the batches are broadcast.
func matMul(n *node) *ir.Value {
	a, b := n.float(0), n.float(1)
	require(len(a.Shape) > 0 && len(b.Shape) > 0, "%v cannot be multiplied by %v", a.Shape, b.Shape)
	var rows, columns []int
	if len(a.Shape) == 1 {
		a = a.Reshape(1, a.Size())
	} else {
		rows = a.Shape[len(a.Shape)-2:][:1]
	}
	if len(b.Shape) == 1 {
		b = b.Reshape(b.Size(), 1)
	} else {
		columns = b.Shape[len(b.Shape)-1:]
	}
	left, right := a.Shape[len(a.Shape)-2:], b.Shape[len(b.Shape)-2:]
	batch := broadcastShape(a.Shape[:len(a.Shape)-2], b.Shape[:len(b.Shape)-2])
	shape := slices.Concat(batch, rows, columns)
	n.checkSize(shape)
	if b.Size() == ir.Size(right) { // one matrix for the whole batch, which so is one product
		return n.multiply(a.Reshape(a.Size()/left[1], left[1]), b.Reshape(right...)).Reshape(shape...)
	}
	n.checkSize(slices.Concat(batch, left))
	n.checkSize(slices.Concat(batch, right))
	a, b = a.Broadcast(slices.Concat(batch, left)), b.Broadcast(slices.Concat(batch, right))
	return n.multiply(a, b).Reshape(shape...)
}

// Package graphtest builds one-layer graphs on seeded data, for tests and
// benchmarks, and checks their results against the reference.
package graphtest

import (
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/testkit/cases"
	"github.com/findconv/findconv/op"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

const seedBias = 5

// Seeded returns a tensor filled from conv.Seeded.
func Seeded(t conv.Type, seed int, shape ...int) *tensor.Dense {
	var backing any
	size := tensor.Shape(shape).TotalSize()
	if t == conv.Float32 {
		backing = conv.SeededSlice[float32](seed, size)
	} else {
		backing = conv.SeededSlice[float64](seed, size)
	}
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(backing))
}

// Variable adds an input that holds a tensor.
func Variable(g *gorgonia.ExprGraph, name string, value *tensor.Dense) *gorgonia.Node {
	return gorgonia.NewTensor(g, value.Dtype(), value.Dims(),
		gorgonia.WithShape(value.Shape()...), gorgonia.WithName(name), gorgonia.WithValue(value))
}

// Floats returns a copy of a value's elements, in the order of its memory.
func Floats(v gorgonia.Value) []float64 {
	var floats []float64
	switch data := v.Data().(type) {
	case []float32:
		for _, element := range data {
			floats = append(floats, float64(element))
		}
	case []float64:
		floats = append(floats, data...)
	case float32:
		floats = append(floats, float64(data))
	case float64:
		floats = append(floats, data)
	}
	return floats
}

// Apply calls the constructor, with the options, that a layer stands for.
func Apply(l conv.Layer, x, w, bias *gorgonia.Node, extra ...op.Option) (*gorgonia.Node, error) {
	opts := []op.Option{
		op.WithGroups(max(l.Groups, 1)), op.WithPadEnd(l.PadEnd...), op.WithOutputPad(l.OutputPad...),
		op.WithPrecision(op.Precision(l.Precision)),
	}
	if l.AutoPad != conv.ExplicitPad {
		opts = append(opts, op.WithAutoPad(op.AutoPad(l.AutoPad)))
	}
	if bias != nil {
		opts = append(opts, op.WithBias(bias))
	}
	if l.Rectify {
		opts = append(opts, op.WithLeakyReLU(l.Slope))
	}
	type constructor = func(
		x, w *gorgonia.Node, kernel tensor.Shape, pad, stride, dilation []int, opts ...op.Option,
	) (*gorgonia.Node, error)
	byRank := [...]constructor{op.Conv1D, op.Conv2D, op.Conv3D}
	if l.Transposed {
		byRank = [...]constructor{op.ConvTranspose1D, op.ConvTranspose2D, op.ConvTranspose3D}
	}
	return byRank[len(l.X)-3](x, w, l.W[2:], l.Pad, l.Stride, l.Dilation, append(opts, extra...)...)
}

// Model is a graph of one layer. Its Slope may be negative.
type Model struct {
	Layer conv.Layer
	Graph *gorgonia.ExprGraph
	// Inputs holds x, w and the bias if there is one.
	Inputs gorgonia.Nodes
	Y      *gorgonia.Node
	// Grads holds the gradient of each input, after Backpropagate.
	Grads gorgonia.Nodes
}

// New builds a layer's forward pass, on the data of package cases.
func New(l conv.Layer, opts ...op.Option) (*Model, error) {
	l.Groups = max(l.Groups, 1)
	p, err := l.Problem(conv.Forward)
	if err != nil {
		return nil, err
	}
	m := &Model{Layer: l, Graph: gorgonia.NewGraph()}
	m.Inputs = gorgonia.Nodes{
		Variable(m.Graph, "x", Seeded(l.Type, cases.SeedX, l.X...)),
		Variable(m.Graph, "w", Seeded(l.Type, cases.SeedW, l.W...)),
	}
	var bias *gorgonia.Node
	if l.Bias {
		bias = Variable(m.Graph, "bias", Seeded(l.Type, seedBias, p.BiasLen()))
		m.Inputs = append(m.Inputs, bias)
	}
	m.Y, err = Apply(l, m.Inputs[0], m.Inputs[1], bias, opts...)
	return m, err
}

// DY adds an input that holds the output's seeded gradient.
func (m *Model) DY() *gorgonia.Node {
	return Variable(m.Graph, "dy", Seeded(m.Layer.Type, cases.SeedDY, m.Y.Shape()...))
}

// Backpropagate adds the gradients of all inputs.
func (m *Model) Backpropagate() (err error) {
	m.Grads, err = gorgonia.Backpropagate(gorgonia.Nodes{m.Y}, gorgonia.Nodes{m.DY()}, m.Inputs)
	return err
}

// Run runs the graph once on a TapeMachine.
func (m *Model) Run(opts ...gorgonia.VMOpt) error {
	machine := gorgonia.NewTapeMachine(m.Graph, opts...)
	defer machine.Close()
	return machine.RunAll()
}

// Results returns the values of Y and then of Grads.
func (m *Model) Results() []gorgonia.Value {
	values := []gorgonia.Value{m.Y.Value()}
	for _, grad := range m.Grads {
		values = append(values, grad.Value())
	}
	return values
}

// Check builds and runs a layer with all its gradients, and verifies them.
func Check(l conv.Layer, opts ...op.Option) (*Model, error) {
	m, err := New(l, opts...)
	if err != nil {
		return nil, err
	}
	if err := m.Backpropagate(); err != nil {
		return nil, err
	}
	if err := m.Run(); err != nil {
		return nil, err
	}
	return m, m.Verify(m.Results()...)
}

// Verify compares y, and as many of dx, dw and the bias's gradient as follow, with the reference.
func (m *Model) Verify(got ...gorgonia.Value) error {
	want := m.reference(Floats(got[0]))
	for i, value := range got {
		name, floats := [...]string{"y", "dx", "dw", "dbias"}[i], Floats(value)
		if len(floats) != len(want[i]) {
			return errors.Errorf("%s has %d elements, want %d", name, len(floats), len(want[i]))
		}
		if relative := conv.RelativeError(floats, want[i]); relative > conv.Tolerance(m.Layer.Type, m.Layer.Precision) {
			return errors.Errorf("%s has a relative error of %.3g", name, relative)
		}
	}
	return nil
}

func (m *Model) reference(gotY []float64) [4][]float64 {
	l := m.Layer
	p, _ := l.Problem(conv.Forward) // New has checked it
	p.Rectify = false
	input, output := p.Pass.Operands()[0], p.Pass.Result()
	t := conv.Tensors[float64]{
		W:    conv.SeededSlice[float64](cases.SeedW, p.Len(conv.W)),
		Bias: conv.SeededSlice[float64](seedBias, p.BiasLen()),
	}
	*t.Of(input) = conv.SeededSlice[float64](cases.SeedX, p.Len(input))
	y, dy := conv.Reference(p, t), conv.SeededSlice[float64](cases.SeedDY, p.Len(output))

	dbias := make([]float64, p.BiasLen())
	for i, sum := range y {
		negative := sum < 0
		if math.Abs(sum) < 20*p.Tolerance() && sum != 0 && i < len(gotY) { // rounding may put it on either side
			negative = math.Signbit(gotY[i]) && l.Slope >= 0 || negative && l.Slope < 0
		}
		if l.Rectify && negative {
			y[i], dy[i] = sum*l.Slope, dy[i]*l.Slope
		}
		if l.Bias {
			dbias[i/(len(y)/p.N/len(dbias))%len(dbias)] += dy[i]
		}
	}
	*t.Of(output) = dy
	return [...][]float64{
		y, conv.Reference(p.As(conv.PassFor(input)), t), conv.Reference(p.As(conv.BackwardWeights), t), dbias,
	}
}

package vm

import (
	"unsafe"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/bridge/lower"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/ir"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// input is a variable, or a constant tensor, as a machine reads it.
type input struct {
	node *gorgonia.Node
	// own is the node's Weight, and nil for a constant. weight is the one that runs use: the same,
	// or with Config.WeightsOf another graph's.
	own, weight *Weight
	typ         conv.Type
	shape       []int
	frozen      bool

	array   engine.Array
	scratch driver.Buffer // for a value that is not row-major
	last    stamp
}

func (m *Machine) input(n *gorgonia.Node) *input {
	if m.inputs[n] == nil {
		t, _ := bridge.TypeOf(n.Dtype())
		in := &input{node: n, typ: t, shape: n.Shape(), frozen: m.lowering.Frozen[n] || lower.IsConstant(n)}
		if n.IsVar() {
			in.own = weightOf(n)
		}
		in.weight, m.inputs[n] = in.own, in
	}
	return m.inputs[n]
}

func (in *input) bytes() int { return ir.Size(in.shape) * in.typ.Size() }

func (in *input) value() gorgonia.Value {
	if in.weight != nil {
		return in.weight.node.Value()
	}
	return in.node.Value()
}

// bind points a program's arguments at the present values of its inputs.
func (m *Machine) bind(p *program) error {
	m.showBorrowed()
	for _, in := range p.inputs {
		t, err := m.read(in.input)
		if err != nil {
			return errors.WithMessagef(err, "node %q", in.node.Name())
		}
		p.args.Inputs[in.index] = t
	}
	if err := m.checkUnloaded(p); err != nil {
		return err
	}
	for _, s := range p.statistics {
		changed, err := s.copyTo(s.array)
		if err != nil {
			return errors.WithMessage(err, "reading running statistics")
		}
		if changed {
			m.frozenVersion++
		}
	}

	for _, g := range p.gradients {
		g.fresh.download = !g.accumulates && !g.input.weight.isResident()
	}
	p.args.Download = p.args.Download[:0]
	for i, s := range p.outputs {
		p.args.Outputs[i] = s.array
		if s.download {
			p.args.Download = append(p.args.Download, s.array)
		}
	}
	return nil
}

// checkUnloaded looks at the variables that no kernel reads. One that nothing else reads either may be unbound.
func (m *Machine) checkUnloaded(p *program) error {
	for _, in := range p.unloaded {
		value := in.value()
		if value == nil || residenceOf(value) != nil {
			continue
		}
		if _, err := m.memory(in, value); err != nil {
			return errors.WithMessagef(err, "node %q", in.node.Name())
		}
		m.note(in, stamp{value: value})
	}
	for _, statement := range p.statements {
		if n := sourceOf(statement); n.IsVar() && n.Value() == nil {
			return errors.Wrapf(lower.ErrUnbound, "node %q", n.Name())
		}
	}
	return nil
}

func (m *Machine) read(in *input) (engine.Tensor, error) {
	value := in.value()
	if r := residenceOf(value); r != nil && value.Size() == ir.Size(in.shape) {
		in.array.Release()
		m.note(in, stamp{value: value, version: r.weight.version.Load()})
		return r.variable, nil
	}
	memory, err := m.memory(in, value)
	if err != nil {
		return nil, err
	}
	now := stamp{value: value}
	if in.frozen {
		now.version, now.checksum = in.fingerprint(memory)
	}
	if m.note(in, now) || !in.frozen {
		in.array.Adopt(memory)
	}
	return &in.array, nil
}

// memory checks an input's value, and returns its elements in row-major order.
func (m *Machine) memory(in *input, value gorgonia.Value) (driver.Buffer, error) {
	if value == nil {
		return driver.Buffer{}, errors.WithStack(lower.ErrUnbound)
	}
	if lazy, ok := value.(*bridge.Lazy); ok {
		if _, err := lazy.Download(); err != nil {
			return driver.Buffer{}, err
		}
	}
	if m.hasRun && value != in.last.value {
		m.protect(memoryOf(value))
	}
	if memory, ok := bridge.Plain(in.typ, value, in.shape); ok {
		return memory, nil
	}
	view, err := bridge.ViewOf(in.typ, value, in.shape, true)
	if err != nil {
		return driver.Buffer{}, errors.Wrap(ErrShape, err.Error())
	}
	return view.RowMajor(&in.scratch, false), nil
}

// memoryOf returns all the memory on the host that a value of floats spans, whatever its layout.
func memoryOf(value any) driver.Buffer {
	switch v := value.(type) {
	case *bridge.Lazy:
		return memoryOf(v.DenseTensor)
	case *tensor.Dense:
		if v != nil {
			return driver.HostBuffer(v.Raw)
		}
	case *gorgonia.F32:
		return driver.HostBuffer(unsafe.Slice((*float32)(v), 1))
	case *gorgonia.F64:
		return driver.HostBuffer(unsafe.Slice((*float64)(v), 1))
	}
	return driver.Buffer{}
}

// protect stops runs from writing to memory that the user has bound to an input, as when an output is the next input.
func (m *Machine) protect(memory driver.Buffer) {
	for _, s := range m.results {
		s.avoid(memory)
	}
	for _, g := range m.gradients {
		g.fresh.avoid(memory)
	}
}

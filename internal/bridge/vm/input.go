package vm

import (
	"hash/maphash"

	"github.com/findconv/findconv/internal/bridge"
	"github.com/findconv/findconv/internal/bridge/lower"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/ir"
	"github.com/pkg/errors"
	"gorgonia.org/gorgonia"
)

// input is a variable, or a constant tensor, as a machine reads it.
type input struct {
	node *gorgonia.Node
	// weight is the node's own, or with Config.WeightsOf another graph's.
	weight *Weight
	typ    conv.Type
	shape  []int
	frozen bool

	array   engine.Array
	scratch driver.Buffer // for a value that is not row-major
	last    stamp
}

// stamp tells one state of an input from another.
type stamp struct {
	value    gorgonia.Value
	version  uint64
	checksum uint64
}

func (m *Machine) input(n *gorgonia.Node) *input {
	if m.inputs[n] == nil {
		t, _ := bridge.TypeOf(n.Dtype())
		m.inputs[n] = &input{node: n, typ: t, shape: n.Shape(), frozen: m.lowering.Frozen[n] || lower.IsConstant(n)}
		if n.IsVar() {
			m.inputs[n].weight = weightOf(n)
		}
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
		tensor, err := m.read(in.input)
		if err != nil {
			return errors.WithMessagef(err, "node %q", in.node.Name())
		}
		p.args.Inputs[in.index] = tensor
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

func (m *Machine) read(in *input) (engine.Tensor, error) {
	value := in.value()
	if r := residenceOf(value); r != nil && value.Size() == ir.Size(in.shape) {
		in.array.Release()
		m.note(in, stamp{value: value, version: r.weight.version.Load()})
		return r.variable, nil
	}
	memory, err := in.memory(value)
	if err != nil {
		return nil, err
	}
	if in.last.value != nil && value != in.last.value { // the first value was bound before there were any results
		m.protect(memory)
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

// note records an input's state, and reports whether it has changed.
func (m *Machine) note(in *input, now stamp) (changed bool) {
	changed, in.last = now != in.last, now
	if changed && in.frozen {
		m.frozenVersion++
	}
	return changed
}

// memory returns a value's elements in row-major order.
func (in *input) memory(value gorgonia.Value) (driver.Buffer, error) {
	if value == nil {
		return driver.Buffer{}, errors.WithStack(lower.ErrUnbound)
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

var checksumSeed = maphash.MakeSeed()

// fingerprint changes when a frozen input is written in place. Package optim counts its
// steps, but Gorgonia's solvers tell nobody, so all of a weight that they may change is hashed.
// Of any other a few elements are, which notices a tensor that was filled anew and bound again.
func (in *input) fingerprint(memory driver.Buffer) (version, checksum uint64) {
	const samples, sampleBytes = 32, 8
	bytes := driver.Elements[byte](memory)
	if in.weight != nil {
		version = in.weight.version.Load()
	}
	if len(bytes) <= samples*sampleBytes || version == 0 && in.weight != nil && isTrained(in.weight.node) {
		return version, maphash.Bytes(checksumSeed, bytes)
	}
	var sampled [samples * sampleBytes]byte
	for i := range samples {
		copy(sampled[i*sampleBytes:][:sampleBytes], bytes[(len(bytes)-sampleBytes)*i/(samples-1):])
	}
	return version, maphash.Bytes(checksumSeed, sampled[:])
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

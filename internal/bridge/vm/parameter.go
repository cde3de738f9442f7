package vm

import (
	"fmt"
	"slices"
	"strconv"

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

// parameterState is what a solver keeps for one weight.
type parameterState struct {
	name   string
	weight *Weight // nil for a ValueGrad that is not a node
	typ    conv.Type
	shape  []int
	*history

	// The rest is set by read, for one step.
	own      *Weight // of the node that was given, which may have borrowed the weight
	value    gorgonia.Value
	address  uintptr   // of the weight's memory on the host
	owner    *gradient // if one of our machines computed the gradient
	gradient *engine.Array

	hostWeight, hostGradient hostTensor
}

// hostTensor is one of Gorgonia's values on the host, as an array.
type hostTensor struct {
	array   engine.Array
	memory  driver.Buffer
	strided bridge.View // if the memory is a row-major copy
	scratch driver.Buffer
}

func (h *hostTensor) read(t conv.Type, value gorgonia.Value, shape []int) error {
	var isPlain bool
	h.strided = nil
	if h.memory, isPlain = bridge.Plain(t, value, shape); !isPlain {
		view, err := bridge.ViewOf(t, value, shape, false)
		if err != nil {
			return err
		}
		if h.memory = view.RowMajor(&h.scratch, false); h.memory == h.scratch {
			h.strided = view
		}
	}
	h.array.Adopt(h.memory)
	return nil
}

// writeBack makes the value what the memory is.
func (h *hostTensor) writeBack() {
	if h.strided != nil {
		h.strided.Set(h.memory)
	}
}

func newParameterState(w *Weight, place int) *parameterState {
	p := &parameterState{name: fmt.Sprint(place + 1), weight: w, history: new(history)}
	if w != nil {
		p.name = strconv.Quote(w.node.Name())
		w.addHistory(p.history)
	}
	return p
}

// read checks a weight and its gradient, and changes neither.
func (p *parameterState) read(pair gorgonia.ValueGrad, own *Weight, moments int) error {
	p.own, p.value = own, pair.Value()
	if p.weight != nil {
		p.value = p.weight.node.Value()
	}
	if p.value == nil {
		return errors.WithStack(lower.ErrUnbound)
	}
	t, isFloat := bridge.TypeOf(p.value.Dtype())
	switch shape := p.value.Shape(); {
	case !isFloat:
		return errors.Errorf("it is %v: want float32 or float64", p.value.Dtype())
	case p.shape == nil:
		p.typ, p.shape = t, append([]int{}, shape...)
	case t != p.typ || !slices.Equal(shape, p.shape):
		return errors.Wrapf(ErrShape, "it is %v %v, and was %v %v at the first step", t, shape, p.typ, p.shape)
	}
	if err := p.readGradient(pair); err != nil {
		return errors.WithMessage(err, "its gradient")
	}
	if !p.weight.isResident() {
		if err := p.hostWeight.read(t, p.value, p.shape); err != nil {
			return err
		}
	}
	p.address = memoryOf(p.value).Address()
	for len(p.moments) < moments {
		p.moments = append(p.moments, engine.Zeros(ir.Size(p.shape)*t.Size()))
	}
	return nil
}

func (p *parameterState) readGradient(pair gorgonia.ValueGrad) error {
	value, err := pair.Grad()
	if err != nil {
		return errors.Wrap(err, "there is none: call gorgonia.Grad before making the machine")
	}
	if value == nil {
		return errors.New("it has not been computed: run the machine first")
	}
	p.owner = nil
	if p.own != nil {
		if g := p.own.gradient.Load(); g != nil && g.total.holds(value) {
			p.owner = g
		}
	}
	if p.owner == nil {
		p.gradient = &p.hostGradient.array
		return p.hostGradient.read(p.typ, value, p.shape)
	}
	p.gradient = p.owner.total.array
	if _, isLazy := value.(*bridge.Lazy); !isLazy { // the user may have changed it
		p.gradient.Adopt(p.gradient.HostMemory())
	}
	return nil
}

// weightOn returns the tensor to update. A weight whose gradient comes from a GPU moves there, if it is a plain tensor.
func (p *parameterState) weightOn(device driver.Device) engine.Tensor {
	if p.weight == nil {
		return &p.hostWeight.array
	}
	if !p.weight.isResident() {
		_, isPlain := bridge.Plain(p.typ, p.value, p.shape)
		if !isPlain || len(p.shape) == 0 || p.owner == nil || device.Info().Host {
			return &p.hostWeight.array
		}
		p.weight.makeResident(p.value.(*tensor.Dense))
	}
	return p.weight.residence().variable
}

// finish follows a successful update.
func (p *parameterState) finish() {
	p.steps++
	if !p.weight.isResident() {
		p.hostWeight.writeBack()
	}
	if p.weight != nil {
		p.weight.version.Add(1)
		p.weight.spent.Store(true)
	}
	if p.own != p.weight {
		bridge.Bind(p.own.node, p.weight.node.Value())
	}
}

// release frees the GPU's copies of a weight and a gradient that live on the host.
func (p *parameterState) release() {
	p.hostWeight.array.Release()
	p.hostGradient.array.Release()
}

// hasGivenGradient reports whether Grad gives the value of a constant or of a variable, which must not be cleared.
func (p *parameterState) hasGivenGradient() bool {
	if p.own == nil || bridge.HasDual(p.own.node) {
		return false
	}
	node := p.own.node.Deriv()
	return node.IsVar() || lower.IsConstant(node)
}

// clearGradient zeroes a gradient on the host that a run may add to. It returns one that is on a GPU.
func (p *parameterState) clearGradient() (onGPU *engine.Array) {
	switch g := p.owner; {
	case g == nil && p.hasGivenGradient():
	case g == nil:
		clear(driver.Elements[byte](p.hostGradient.memory))
		p.hostGradient.writeBack()
	case !g.needsDual(): // no machine adds to it
	case g.total.array.GPU() != nil:
		return g.total.array
	default:
		g.total.zero()
	}
	return nil
}

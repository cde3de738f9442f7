package engine

import (
	"slices"
	"sync"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/find"
	"github.com/findconv/findconv/internal/gemm"
	"github.com/pkg/errors"
)

var finder = sync.OnceValue(func() *find.Finder { return find.New(config.Get(), devices.Solvers()) })

// plans holds what a Runner has found and prepared. A solver is found at its step's
// first run, and again only if it fails or the program moves to another device.
type plans struct {
	programs     map[*Program]*programState
	convolutions map[Convolution]*Found
	inOrder      []*Found
	searches     int
	products     map[Product]*foundProduct
}

// programState is what a program keeps on one device.
type programState struct {
	device driver.Device
	name   string
	onHost bool
	steps  []stepState // nil until the expressions are prepared

	setUp     bool // whether the kept memory and the packed filters are current
	keptArray *Array
	owned     []*Array

	// Reused, so that a run allocates nothing.
	call                      call
	inputs, outputs, operands []driver.Buffer
}

// stepState has the fields of every kind of work.
type stepState struct {
	convolution     *Found
	gradientsFollow bool
	packed          *Array
	packedBy        string // the solver
	elsewhere       *elsewhere

	product    *foundProduct
	window     driver.LayerPlan
	expression driver.ExpressionPlan
	keys       []uint64
	copies     []driver.Buffer // on the host, of the inputs and outputs
}

// Found is the solver that a pass of a convolution is using.
type Found struct {
	Problem conv.Problem
	Options *Options
	find.Choice
	exclusions
}

type foundProduct struct {
	find.GEMMChoice
	exclusions
}

// exclusions tracks the solvers that a problem has tried on a device.
type exclusions struct {
	Device  driver.Device
	current string // empty until one is found
	failed  []string
}

func (e *exclusions) excludeCurrent() { e.failed, e.current = append(e.failed, e.current), "" }

// needsFinding reports whether there is no solver for the device, and forgets any other device's.
func (e *exclusions) needsFinding(device driver.Device) bool {
	if e.Device != device {
		*e = exclusions{Device: device}
	}
	return e.current == ""
}

func (p *plans) stateOf(program *Program, device driver.Device) *programState {
	if p.programs == nil {
		p.programs = map[*Program]*programState{}
		p.convolutions, p.products = map[Convolution]*Found{}, map[Product]*foundProduct{}
	}
	if state := p.programs[program]; state == nil || state.device != device {
		p.Release(program)
		info := device.Info()
		p.programs[program] = &programState{device: device, name: info.Name, onHost: info.Host}
	}
	return p.programs[program]
}

// Release frees what is kept for a program. It may be run again.
func (p *plans) Release(program *Program) {
	state := p.programs[program]
	if state == nil {
		return
	}
	for _, a := range state.owned {
		a.Release()
	}
	for _, s := range state.steps {
		if s.elsewhere != nil {
			for i := range s.elsewhere.arrays {
				s.elsewhere.arrays[i].Release()
			}
		}
	}
	delete(p.programs, program)
}

// Convolutions lists the passes that have a solver, in the order of their first runs.
func (p *plans) Convolutions() (passes []Found) {
	for _, found := range p.inOrder {
		if found.current != "" {
			passes = append(passes, *found)
		}
	}
	return passes
}

// Searches counts the times that a convolution's solver was chosen, so that a caller can tell when Convolutions has changed.
func (p *plans) Searches() int { return p.searches }

// Describe tells where one of a program's steps last ran, and with which solver if it has a choice of them.
func (p *plans) Describe(program *Program, step int) (device, solver string) {
	state := p.programs[program]
	if state == nil || state.steps == nil {
		return "", ""
	}
	_, isHost := program.Steps[step].Work.(*Host)
	switch s := state.steps[step]; {
	case isHost:
		return "cpu", ""
	case s.convolution != nil:
		return s.convolution.Device.Info().Name, s.convolution.current
	case s.product != nil:
		return state.name, s.product.current
	}
	return state.name, ""
}

// prepare gets the plans of all the program's expressions at once, since a GPU compiles them together.
func (c *call) prepare() error {
	if c.steps != nil {
		return nil
	}
	steps := make([]stepState, len(c.program.Steps))
	var kernels []expr.Kernel
	firstPass := map[*Options]int{}
	for i, step := range c.program.Steps {
		switch w := step.Work.(type) {
		case *Expression:
			kernels = append(kernels, w.Kernel)
		case Convolution:
			if first, seen := firstPass[w.Options]; seen {
				steps[first].gradientsFollow = true
			} else {
				firstPass[w.Options] = i
			}
		}
	}
	if len(kernels) > 0 {
		plans, err := c.device.Expressions().Prepare(kernels...)
		if err != nil {
			return errors.WithMessage(err, "preparing expressions")
		}
		for i, step := range c.program.Steps {
			if _, ok := step.Work.(*Expression); ok {
				steps[i].expression, plans = plans[0], plans[1:]
			}
		}
	}
	c.steps = steps
	return nil
}

func (c *call) findConvolution(w Convolution, s *stepState) (found *Found, err error) {
	if s.convolution == nil {
		if c.convolutions[w] == nil {
			c.convolutions[w] = &Found{Problem: w.Problem, Options: w.Options}
			c.inOrder = append(c.inOrder, c.convolutions[w])
		}
		s.convolution = c.convolutions[w]
	}
	found = s.convolution
	if !found.needsFinding(c.device) {
		return found, nil
	}
	if err := c.pause(); err != nil {
		return nil, err
	}
	request := w.Options.Request
	request.Problem, request.Exclude = w.Problem, found.failed
	request.GradientsFollow = c.GradientsFollow || s.gradientsFollow
	found.Choice, err = finder().Find(c.ctx, c.device, request)
	found.current, s.packedBy = found.Solver, ""
	c.searches++
	return found, err
}

func (c *call) findProduct(w Product, s *stepState) (found *foundProduct, err error) {
	if s.product == nil {
		if c.products[w] == nil {
			c.products[w] = new(foundProduct)
		}
		s.product = c.products[w]
	}
	found = s.product
	if !found.needsFinding(c.device) {
		return found, nil
	}
	if err := c.pause(); err != nil {
		return nil, err
	}
	if w.Options != nil && w.Options.Request.Deterministic {
		return found, found.takeFirst(w.Geometry)
	}
	request := find.GEMMRequest{Geometry: w.Geometry, Exclude: found.failed, Deterministic: true}
	if w.Options != nil {
		request.Mode = w.Options.Request.Mode
	}
	found.GEMMChoice, err = finder().FindGEMM(c.ctx, c.device, request)
	found.current = found.Solver
	return found, err
}

// takeFirst takes the most promising deterministic kernel, which no timing has a say in.
func (f *foundProduct) takeFirst(g gemm.Geometry) (err error) {
	products := f.Device.GEMM()
	for _, k := range products.Kernels(g) {
		if name := "gemm " + string(k.Params); k.Deterministic && !slices.Contains(f.failed, name) {
			if f.Plan, err = products.Prepare(g, k.Params); err == nil {
				f.Workspace, f.current = k.Workspace, name
			}
			return err
		}
	}
	return errors.Errorf("no deterministic kernel is left for the product %v", g)
}

// pause waits for the queued work, which a search would otherwise time too.
func (c *call) pause() error {
	err := c.Queue.wait()
	c.Queue.busy = true // with the step that follows
	return err
}

package engine

import (
	"math/rand/v2"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gemm"
	"github.com/findconv/findconv/internal/layer"
	"github.com/pkg/errors"
)

// Call is one attempt at a step on one device. After a failure its methods do
// nothing, and the Runner decides whether to try again.
type Call struct {
	*Runner
	device  driver.Device
	onHost  bool
	written []*Array

	err     error
	suspect *exclusions // of the solver that err may be due to
}

// Convolve runs a pass on its two operands, and its bias if it has one.
func (c *Call) Convolve(p conv.Problem, inputs []*Array, result *Array) {
	var found *Convolution
	c.try(func() (err error) { found, err = c.findConvolution(p); return err })
	var args driver.Args
	for i, role := range p.Pass.Operands() {
		*args.Of(role) = c.input(inputs[i])
	}
	if p.Bias {
		args.Bias = c.input(inputs[2])
	}
	*args.Of(p.Pass.Result()) = c.output(result, p.Bytes(p.Pass.Result()))
	if c.err == nil {
		c.launch(&found.exclusions, found.Solver, found.Workspace, &args.Workspace, func(s driver.Stream) error { return found.Plan.Run(s, args) })
	}
}

// Multiply sets the result to a matrix product.
func (c *Call) Multiply(g gemm.Geometry, a, b, result *Array) {
	var found *product
	c.try(func() (err error) { found, err = c.findProduct(g); return err })
	args := driver.GEMMArgs{Alpha: 1, A: c.input(a), B: c.input(b), C: c.output(result, g.M*g.N*g.Type.Size())}
	if c.err == nil {
		c.launch(&found.exclusions, found.Solver, found.Workspace, &args.Workspace, func(s driver.Stream) error { return found.Plan.Run(s, args) })
	}
}

// Layer runs one of the kernels of package layer.
func (c *Call) Layer(p layer.Problem, inputs []*Array, outputs ...*Array) {
	var plan driver.LayerPlan
	c.try(func() (err error) { plan, err = c.prepareLayer(p); return err })
	args := driver.LayerArgs{Seed: rand.Uint64()}
	for _, a := range inputs {
		args.Inputs = append(args.Inputs, c.input(a))
	}
	_, sizes := p.Sizes()
	for i, a := range outputs {
		args.Outputs = append(args.Outputs, c.output(a, sizes[i]))
	}
	if c.err == nil {
		c.launch(nil, p.Kind.String(), c.device.Layers().Workspace(p), &args.Workspace, func(s driver.Stream) error { return plan.Run(s, args) })
	}
}

// Download brings an array to the host, and returns its contents, or nothing after a failure.
func (c *Call) Download(a *Array) (host driver.Buffer) {
	c.try(func() (err error) { host, err = a.Host(); return err })
	return host
}

// try does something that no choice of solver is to blame for, unless the call has failed.
func (c *Call) try(do func() error) {
	if c.err == nil {
		c.err = do()
	}
}

// open returns the stream. A download in the middle of a step has given it back.
func (c *Call) open() driver.Stream {
	c.try(func() error { return c.Queue.open(c.device) })
	return c.Queue.stream
}

func (c *Call) input(a *Array) driver.Buffer {
	if c.onHost {
		return c.Download(a)
	}
	if !a.onGPU || a.gpu != c.device {
		host := c.Download(a)
		c.try(func() error { return a.reserve(c.device) })
		stream := c.open()
		c.try(func() error {
			err := stream.Upload(a.remote, driver.Elements[byte](host))
			a.onGPU = err == nil
			return err
		})
	}
	if c.open(); c.err == nil {
		a.queue, c.Queue.read = c.Queue, append(c.Queue.read, a)
	}
	return a.remote
}

func (c *Call) output(a *Array, size int) driver.Buffer {
	if c.err != nil {
		return driver.Buffer{}
	}
	c.written = append(c.written, a)
	if c.onHost {
		a.release()
		return a.Overwrite(size)
	}
	a.size = size
	c.try(func() error { return a.reserve(c.device) })
	if c.open(); c.err == nil {
		a.onHost, a.onGPU = false, true
		a.queue, c.Queue.written = c.Queue, append(c.Queue.written, a)
	}
	return a.remote
}

func (c *Call) launch(solver *exclusions, name string, bytes int, workspace *driver.Buffer, run func(driver.Stream) error) {
	stream := c.open()
	if c.err != nil {
		return
	}
	if *workspace, c.err = c.Queue.scratch(bytes); c.err == nil {
		c.err = run(stream)
	}
	if c.err != nil {
		c.suspect, c.err = solver, errors.WithMessagef(c.err, "running %s", name)
	}
}

// finish leaves the work in the queue, unless the step has failed or ran on the host.
func (c *Call) finish() {
	if c.err == nil && !c.onHost {
		return
	}
	_ = c.Queue.Drain() // a failure of earlier work shows when its results are read
	if c.err != nil {
		for _, a := range c.written {
			a.onHost, a.onGPU = false, false
		}
	}
}

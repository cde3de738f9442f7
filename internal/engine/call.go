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
	stream driver.Stream
	onHost bool

	read, written []*Array // held, so that no cleanup frees them under a kernel
	workspaces    []driver.Buffer

	err     error
	suspect *exclusions // of the last solver that was started, which err may be due to
}

// Convolve runs a pass on its two operands, and its bias if it has one.
func (c *Call) Convolve(p conv.Problem, inputs []*Array, result *Array) {
	var args driver.Args
	for i, role := range p.Pass.Operands() {
		*args.Of(role) = c.input(inputs[i])
	}
	if p.Bias {
		args.Bias = c.input(inputs[2])
	}
	*args.Of(p.Pass.Result()) = c.output(result, p.Bytes(p.Pass.Result()))
	if c.err != nil {
		return
	}
	var found *Convolution
	if found, c.err = c.findConvolution(p); c.err == nil {
		c.launch(&found.exclusions, found.Workspace, func(workspace driver.Buffer) error {
			args.Workspace = workspace
			return found.Plan.Run(c.stream, args)
		})
	}
}

// Multiply sets the result to a matrix product.
func (c *Call) Multiply(g gemm.Geometry, a, b, result *Array) {
	args := driver.GEMMArgs{Alpha: 1, A: c.input(a), B: c.input(b), C: c.output(result, g.M*g.N*g.Type.Size())}
	if c.err != nil {
		return
	}
	var found *product
	if found, c.err = c.findProduct(g); c.err == nil {
		c.launch(&found.exclusions, found.Workspace, func(workspace driver.Buffer) error {
			args.Workspace = workspace
			return found.Plan.Run(c.stream, args)
		})
	}
}

// Layer runs one of the kernels of package layer.
func (c *Call) Layer(p layer.Problem, inputs []*Array, outputs ...*Array) {
	args := driver.LayerArgs{Seed: rand.Uint64()}
	for _, a := range inputs {
		args.Inputs = append(args.Inputs, c.input(a))
	}
	_, sizes := p.Sizes()
	for i, a := range outputs {
		args.Outputs = append(args.Outputs, c.output(a, sizes[i]))
	}
	if c.err != nil {
		return
	}
	var plan driver.LayerPlan
	if plan, c.err = c.prepareLayer(p); c.err == nil {
		c.launch(nil, c.device.Layers().Workspace(p), func(workspace driver.Buffer) error {
			args.Workspace = workspace
			return errors.WithMessage(plan.Run(c.stream, args), p.Kind.String())
		})
	}
}

// Download brings an array to the host, and returns its contents, or nothing after a failure.
func (c *Call) Download(a *Array) driver.Buffer {
	switch {
	case c.err != nil:
	case a.GPU() == c.device:
		if c.wait(); c.err == nil {
			c.err = a.download(c.stream)
		}
	default:
		_, c.err = a.Host()
	}
	if c.err != nil {
		return driver.Buffer{}
	}
	return a.host
}

func (c *Call) input(a *Array) driver.Buffer {
	c.read = append(c.read, a)
	if c.onHost {
		return c.Download(a)
	}
	if !a.onGPU || a.gpu != c.device {
		host := c.Download(a)
		if c.err == nil {
			c.fail(a.reserve(c.device))
		}
		if c.err == nil {
			c.fail(c.stream.Upload(a.remote, driver.Elements[byte](host)))
			a.onGPU = c.err == nil
		}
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
	c.fail(a.reserve(c.device))
	a.onHost, a.onGPU = false, true
	return a.remote
}

// fail records a failure that no other solver would avoid.
func (c *Call) fail(err error) {
	if err != nil {
		c.err, c.suspect = err, nil
	}
}

func (c *Call) launch(solver *exclusions, bytes int, run func(workspace driver.Buffer) error) {
	workspace, err := allocate(c.device, bytes)
	if err == nil {
		c.workspaces = append(c.workspaces, workspace)
		err = run(workspace)
	}
	if solver != nil {
		c.suspect, err = solver, errors.WithMessagef(err, "running %s", solver.current)
	} else if err != nil {
		c.suspect = nil
	}
	c.err = err
}

func (c *Call) wait() {
	if c.err == nil {
		c.err = c.stream.Wait()
	}
	if c.err == nil {
		c.suspect = nil
	}
}

// finish waits for the device, so that a failure is known while the step can still be tried again.
func (c *Call) finish() {
	c.wait()
	c.stream.Close()
	for _, workspace := range c.workspaces {
		c.device.Free(workspace)
	}
	if c.err == nil {
		return
	}
	for _, a := range c.read {
		a.onGPU = a.onGPU && !a.onHost // its upload may not have ended
	}
	for _, a := range c.written {
		a.onHost, a.onGPU = false, false
	}
}

package engine

import (
	"context"
	"slices"
	"sync"

	"github.com/findconv/findconv/internal/config"
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/devices"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find"
	"github.com/findconv/findconv/internal/gemm"
	"github.com/findconv/findconv/internal/layer"
)

var finder = sync.OnceValue(func() *find.Finder { return find.New(config.Get(), devices.Solvers()) })

// plans holds what a Runner has found. Each is found at its first run, and again
// only if it fails or the layer moves to another device.
type plans struct {
	convolutions []*Convolution
	products     []*product
	kernels      map[kernelKey]driver.LayerPlan
}

// Convolution is the solver that a pass is using.
type Convolution struct {
	Problem conv.Problem
	find.Choice
	exclusions
}

type product struct {
	geometry gemm.Geometry
	find.GEMMChoice
	exclusions
}

type kernelKey struct {
	device  driver.Device
	problem layer.Problem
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

// Convolutions lists the passes that have a solver.
func (p *plans) Convolutions() []*Convolution {
	return slices.DeleteFunc(slices.Clone(p.convolutions), func(c *Convolution) bool { return c.current == "" })
}

func (c *Call) findConvolution(p conv.Problem) (found *Convolution, err error) {
	i := slices.IndexFunc(c.convolutions, func(known *Convolution) bool { return known.Problem == p })
	if i < 0 {
		i, c.convolutions = len(c.convolutions), append(c.convolutions, &Convolution{Problem: p})
	}
	if found = c.convolutions[i]; found.needsFinding(c.device) {
		_ = c.Queue.Drain() // or the search would time it too
		request := c.Request
		request.Problem, request.Exclude = p, found.failed
		found.Choice, err = finder().Find(context.Background(), c.device, request)
		found.current = found.Solver
	}
	return found, err
}

func (c *Call) findProduct(g gemm.Geometry) (found *product, err error) {
	i := slices.IndexFunc(c.products, func(known *product) bool { return known.geometry == g })
	if i < 0 {
		i, c.products = len(c.products), append(c.products, &product{geometry: g})
	}
	if found = c.products[i]; found.needsFinding(c.device) {
		_ = c.Queue.Drain()
		request := find.GEMMRequest{Geometry: g, Exclude: found.failed, Deterministic: true}
		found.GEMMChoice, err = finder().FindGEMM(context.Background(), c.device, request)
		found.current = found.Solver
	}
	return found, err
}

func (c *Call) prepareLayer(p layer.Problem) (driver.LayerPlan, error) {
	key := kernelKey{c.device, p}
	if plan, ok := c.kernels[key]; ok {
		return plan, nil
	}
	plan, err := c.device.Layers().Prepare(p)
	if err != nil {
		return nil, err
	}
	if c.kernels == nil {
		c.kernels = map[kernelKey]driver.LayerPlan{}
	}
	c.kernels[key] = plan
	return plan, nil
}

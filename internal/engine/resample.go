package engine

import (
	"github.com/findconv/findconv/internal/conv"
	kernel "github.com/findconv/findconv/internal/cpu/resample"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/resample"
)

// Resample is a sparse linear map along one axis.
type Resample struct{ Problem resample.Problem }

func (r Resample) String() string { return r.Problem.String() }

func (r Resample) run(c *call, s *stepState, inputs, outputs []driver.Buffer) error {
	return c.onHostMemory(s, inputs, outputs, func(inputs, outputs []driver.Buffer) error {
		if r.Problem.Type == conv.Float32 {
			kernel.Run(r.Problem, driver.Elements[float32](inputs[0]), driver.Elements[float32](outputs[0]))
		} else {
			kernel.Run(r.Problem, driver.Elements[float64](inputs[0]), driver.Elements[float64](outputs[0]))
		}
		return nil
	})
}

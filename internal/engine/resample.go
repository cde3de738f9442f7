package engine

import (
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/resample"
	"github.com/pkg/errors"
)

// Resample is a sparse linear map along one axis.
type Resample struct{ Problem resample.Problem }

func (r Resample) String() string { return r.Problem.String() }

// resampleState is a plan with its table, which goes up to a GPU once, and again only if it is lost.
type resampleState struct {
	plan     driver.ResamplingPlan
	table    *Array // nil if the plan needs none
	operands [2]driver.Buffer
}

func (r Resample) run(c *call, s *stepState, inputs, outputs []driver.Buffer) (err error) {
	if s.resampling == nil {
		plan, err := c.device.Windows().PrepareResampling(r.Problem)
		if err != nil {
			return err
		}
		s.resampling = &resampleState{plan: plan}
		if len(plan.Table()) > 0 {
			s.resampling.table = new(Array)
			s.resampling.table.Adopt(driver.HostBuffer(plan.Table()))
			c.owned = append(c.owned, s.resampling.table)
		}
	}
	state := s.resampling
	defer clear(state.operands[:]) // the caller's memory must not be held past the run
	state.operands[0] = inputs[0]
	if state.table != nil {
		state.operands[1], err = state.table.read(c)
	}
	if err == nil {
		err = state.plan.Run(c.Queue.stream, driver.WindowArgs{Inputs: state.operands[:], Outputs: outputs})
	}
	return errors.WithMessage(err, "resampling")
}

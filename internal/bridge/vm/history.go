package vm

import (
	"cmp"

	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/engine"
)

// history is what a solver remembers of one weight's steps.
type history struct {
	moments []*engine.Variable
	steps   int
}

// sync takes the moments off their GPU.
func (h *history) sync() error {
	for _, moment := range h.moments {
		if _, err := moment.Sync(); err != nil {
			return err
		}
	}
	return nil
}

// restartIfLost returns why the moments are lost, if they are, and then starts them again as for a first step.
func (h *history) restartIfLost() (err error) {
	for _, moment := range h.moments {
		err = cmp.Or(err, moment.Err())
	}
	if err != nil {
		for _, moment := range h.moments {
			clear(driver.Elements[byte](moment.Overwrite()))
		}
		h.steps = 0
	}
	return err
}

package engine

import (
	"github.com/findconv/findconv/internal/driver"
	"github.com/pkg/errors"
)

// chain is the convolutions that wait to run together with the next step.
type chain struct {
	links     []driver.Link
	finishers []driver.FinisherPlan // of the links, which hold their arguments until the chain has run
}

// link adds a convolution to the chain, and runs the chain unless more are to come.
// A profile has each step run alone, so that it has a time of its own.
func (c *call) link(w Convolution, s *stepState, l driver.Link) error {
	c.chain.links = append(c.chain.links, l)
	if l.Args.Finisher != nil {
		c.chain.finishers = append(c.chain.finishers, s.finisher)
	}
	if w.Feeds && c.Times == nil && l.Args.Packed.Size() > 0 {
		return nil
	}
	return c.runChain()
}

func (c *call) runChain() error {
	if len(c.chain.links) == 0 {
		return nil
	}
	defer c.chain.reset()
	first := c.chain.links[0].Plan.(driver.Fusing)
	return errors.WithMessage(first.RunChain(c.Queue.stream, c.chain.links), "running fused convolutions")
}

// reset lets go of the caller's memory.
func (c *chain) reset() {
	for _, f := range c.finishers {
		f.Unbind()
	}
	clear(c.links)
	c.links, c.finishers = c.links[:0], c.finishers[:0]
}

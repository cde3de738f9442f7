package find

import (
	"slices"
	"time"

	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find/rig"
)

// candidate is a solver that applies and that the request allows. It is asked no more
// than is needed: a solver may weigh thousands of blockings to answer, and a stored
// choice concerns only the winner.
type candidate struct {
	driver.SolverInfo
	askCost      func() time.Duration
	askParams    func() []driver.Params
	askWorkspace func(driver.Params) int
	limit        *int // of the workspace

	knownCost  *time.Duration
	listed     []driver.Params
	workspaces map[driver.Params]int
	err        error // the first panic, after which it accepts nothing
}

func (c *candidate) ask(question func()) {
	if c.err == nil {
		c.err = rig.Protect(func() error {
			question()
			return nil
		})
	}
}

func (c *candidate) cost() time.Duration {
	if c.knownCost == nil {
		c.knownCost = new(time.Duration)
		c.ask(func() { *c.knownCost = c.askCost() })
	}
	return *c.knownCost
}

// params lists the settings, the default first, whatever their workspace.
func (c *candidate) params() []driver.Params {
	if c.listed == nil {
		c.ask(func() { c.listed = c.askParams() })
	}
	return c.listed
}

func (c *candidate) workspace(params driver.Params) int {
	if _, ok := c.workspaces[params]; !ok {
		if c.workspaces == nil {
			c.workspaces = map[driver.Params]int{}
		}
		c.ask(func() { c.workspaces[params] = c.askWorkspace(params) })
	}
	return c.workspaces[params]
}

// accepts reports whether the solver lists a setting, and its workspace is within the limit.
func (c *candidate) accepts(params driver.Params) bool {
	limit := DefaultWorkspaceLimit
	if c.limit != nil {
		limit = max(*c.limit, 0)
	}
	return slices.Contains(c.params(), params) && c.workspace(params) <= limit && c.err == nil
}

// usual returns the first setting that it accepts, or else one that it does not.
func (c *candidate) usual() driver.Params {
	if i := slices.IndexFunc(c.params(), c.accepts); i >= 0 {
		return c.params()[i]
	}
	return ""
}

// others returns up to so many accepted settings, but for one.
func (c *candidate) others(but driver.Params, most int) (list []driver.Params) {
	for _, params := range c.params() {
		if len(list) < most && params != but && c.accepts(params) {
			list = append(list, params)
		}
	}
	return list
}

package find

import (
	"slices"
	"time"

	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find/testbench"
)

// candidate is a solver that applies and that the request allows. Its cost, settings and workspaces are
// computed on demand and cached: a solver may weigh thousands of blockings to answer, and a stored
// choice needs only the winner's.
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

// ask calls into the solver, and keeps a panic as the candidate's error.
func (c *candidate) ask(question func()) {
	if c.err == nil {
		c.err = testbench.Protect(func() error {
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

// defaultParams returns the first setting that the candidate accepts, or "" if there is none.
func (c *candidate) defaultParams() driver.Params {
	if i := slices.IndexFunc(c.params(), c.accepts); i >= 0 {
		return c.params()[i]
	}
	return ""
}

// others returns up to limit accepted settings, other than the given one.
func (c *candidate) others(except driver.Params, limit int) (list []driver.Params) {
	for _, params := range c.params() {
		if len(list) < limit && params != except && c.accepts(params) {
			list = append(list, params)
		}
	}
	return list
}

package find

import (
	"cmp"
	"math"
	"time"

	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/internal/config"
)

// Defaults of a request.
const (
	DefaultWorkspaceLimit = 1 << 30
	DefaultBudget         = 250 * time.Millisecond
	DefaultTuningBudget   = 10 * time.Second
)

const noBudget = time.Duration(math.MaxInt64)

// policy is what a find mode and an enforce value mean together.
type policy struct {
	mode   findmode.Mode
	budget time.Duration

	trustStored  bool // another process's record can answer
	trustNearby  bool // a record for a nearby size can answer
	retimeSystem bool // a system record answers only if its solver is still as fast
	search       bool // search on a miss; otherwise estimate
	dynamicOnly  bool // a search need cover only the dynamic solvers

	tune   bool // tune where no parameters are stored
	retune bool // tune even where they are
	clean  bool // delete the user's records, and write none
}

var modes = map[findmode.Mode]policy{
	findmode.Normal:        {search: true},
	findmode.Fast:          {trustStored: true, dynamicOnly: true},
	findmode.Hybrid:        {trustStored: true, search: true},
	findmode.DynamicHybrid: {trustStored: true, search: true, dynamicOnly: true, trustNearby: true},
	findmode.TrustVerify: {
		trustStored: true, search: true, dynamicOnly: true, trustNearby: true, retimeSystem: true,
	},
	findmode.TrustVerifyFull: {trustStored: true, search: true, retimeSystem: true, budget: noBudget},
}

func newPolicy(cfg config.Config, option findmode.Mode, budget time.Duration, tuningAsked bool) policy {
	mode := cfg.ModeInForce(option)
	p := modes[mode]
	p.mode = mode
	switch cfg.Enforce {
	case config.EnforceNone:
		p.tune = tuningAsked
	case config.EnforceDBUpdate:
		p.tune, p.retune = tuningAsked, tuningAsked
	case config.EnforceSearch:
		p.tune = true
	case config.EnforceSearchDBUpdate:
		p.tune, p.retune = true, true
	case config.EnforceDBClean:
		p.clean = true
	}
	usual := DefaultBudget
	if p.tune {
		p.search, p.dynamicOnly, p.trustNearby = true, false, false
		usual = DefaultTuningBudget
	}
	p.budget = cmp.Or(p.budget, max(budget, 0), usual)
	return p
}

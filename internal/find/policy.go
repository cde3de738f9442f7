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

// policy is a mode and an enforce value, spelt out.
type policy struct {
	mode   findmode.Mode
	budget time.Duration

	trustStored  bool // another process's record can answer
	trustNearby  bool // and so can one for a near size
	retimeSystem bool // but the system database's only if it still holds
	search       bool // on a miss; otherwise estimate
	dynamicOnly  bool // a search need cover only the dynamic solvers

	tune   bool // where no parameters are stored
	retune bool // and where they are
	clean  bool // delete the user's records, and write none
}

var modes = map[findmode.Mode]policy{
	findmode.Normal:          {search: true},
	findmode.Fast:            {trustStored: true, dynamicOnly: true},
	findmode.Hybrid:          {trustStored: true, search: true},
	findmode.DynamicHybrid:   {trustStored: true, search: true, dynamicOnly: true, trustNearby: true},
	findmode.TrustVerify:     {trustStored: true, search: true, dynamicOnly: true, trustNearby: true, retimeSystem: true},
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

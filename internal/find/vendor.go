package find

import (
	"slices"

	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find/db"
)

// vendorSolver returns the solver of the GPU maker's library if the request can use it, or else nil. The library
// is slow to load, so a mode that searches only dynamic solvers leaves it alone, unless it has won the problem.
//
// settled says that a record has it as a loser, so that it need not be asked whether it applies.
func (f *Finder) vendorSolver(j *job, r Request) (s driver.Solver, settled bool) {
	device, ok := j.device.(driver.VendorDevice)
	if !ok {
		return nil, false
	}
	name := device.VendorName()
	if name == "" || !f.only.allows(name) || !r.allows(driver.SolverInfo{Name: name}) {
		return nil, false
	}
	searched := !j.dynamicOnly || len(f.only.names) > 0
	records := []db.Record{j.store.user(db.Find, j.key), j.store.system().Get(db.Find, j.key)}
	if !searched && !slices.ContainsFunc(records, func(r db.Record) bool { return wonBy(r, name) }) {
		return nil, false
	}
	if s = device.VendorSolver(); s == nil {
		return nil, false
	}
	for _, record := range records {
		e, ok := record.Entry(s.Info())
		switch {
		case !ok:
		case searched:
			return s, e.Status != db.Verified
		case e.Status == db.Verified && slices.Contains(s.Params(r.Problem), e.Params):
			return s, false
		}
	}
	if !searched {
		return nil, false // the win was another version's, or the library no longer offers that algorithm
	}
	return s, false
}

// wonBy reports whether a solver is the fastest of those that a record has verified.
func wonBy(r db.Record, solver string) bool {
	i := slices.IndexFunc(r.Entries, func(e db.Entry) bool { return e.Status == db.Verified })
	return i >= 0 && r.Entries[i].Solver == solver
}

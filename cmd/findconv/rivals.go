package main

import (
	"runtime"
	"slices"
	"sync"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find"
)

// entrant is a prepared solver, or the reason why it is not.
type entrant struct {
	find.Choice
	err error
}

// rivals prepares, in parallel, the allowed solvers that apply, but for the choice itself.
func (b *bench) rivals(p conv.Problem, chosen find.Choice) []entrant {
	var list []entrant
	var solvers []driver.Solver
	for _, s := range b.device.Solvers() {
		info := s.Info()
		if !b.finder.Allows(info.Name) || b.request.Deterministic && !info.Deterministic || !s.Applies(p) {
			continue
		}
		for _, params := range b.settings(s, p, chosen) {
			if info.Name != chosen.Solver || params != chosen.Params {
				o := find.Outcome{Solver: info.Name, Params: params, Workspace: s.Workspace(p, params)}
				list, solvers = append(list, entrant{Choice: find.Choice{Outcome: o}}), append(solvers, s)
			}
		}
	}
	var compiling sync.WaitGroup
	cores := make(chan struct{}, runtime.GOMAXPROCS(0))
	for i, s := range solvers {
		cores <- struct{}{}
		compiling.Go(func() {
			defer func() { <-cores }()
			list[i].Plan, list[i].err = s.Prepare(p, list[i].Params)
		})
	}
	compiling.Wait()
	return list
}

// settings returns all of a solver's for --all-params, or else the one with which it took part in the search.
func (b *bench) settings(s driver.Solver, p conv.Problem, chosen find.Choice) []driver.Params {
	all, name := s.Params(p), s.Info().Name
	if b.allParams {
		return all
	}
	for _, c := range append(chosen.Losers, find.Candidate{Solver: chosen.Solver, Params: chosen.Params}) {
		if c.Solver == name && slices.Contains(all, c.Params) {
			return []driver.Params{c.Params}
		}
	}
	return all[:1]
}

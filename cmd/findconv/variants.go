package main

import (
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find"
	"github.com/findconv/findconv/internal/find/testbench"
)

// variant is a solver with one setting to be timed: its plan, or why it could not be prepared.
type variant struct {
	find.Choice
	problem conv.Problem // or the part of it that is timed
	vendor  bool         // whether it is an algorithm of MIOpen or cuDNN
	err     error
}

func (v variant) String() string { return strings.TrimSpace(v.Solver + " " + string(v.Params)) }

// otherVariants prepares those of the rivals that are allowed and apply, but not the chosen one's chosen setting.
func (b *bench) otherVariants(rivals []driver.Solver, whole conv.Problem, chosen find.Choice) []variant {
	var list []variant
	var solvers []driver.Solver
	for _, s := range rivals {
		info, p := s.Info(), whole
		ruledOut := b.request.Deterministic && !info.Deterministic || b.request.DirectSums && info.Transforms
		if ruledOut || !b.finder.Allows(info.Name) || !s.Applies(p) {
			continue
		}
		if info.Naive {
			p = find.Part(b.device.Info(), s, whole) // the whole could take minutes
		}
		for _, params := range b.settings(s, p, chosen) {
			if info.Name != chosen.Solver || params != chosen.Params {
				o := find.Outcome{Solver: info.Name, Params: params, Workspace: s.Workspace(p, params)}
				list = append(list, variant{Choice: find.Choice{Outcome: o}, problem: p, vendor: info.Vendor})
				solvers = append(solvers, s)
			}
		}
	}
	prepareAll(list, solvers)
	return list
}

func prepareAll(list []variant, solvers []driver.Solver) {
	var compiling sync.WaitGroup
	cores := make(chan struct{}, runtime.GOMAXPROCS(0))
	for i, s := range solvers {
		cores <- struct{}{}
		compiling.Go(func() {
			defer func() { <-cores }()
			v := &list[i]
			v.err = testbench.Protect(func() (err error) {
				v.Plan, err = s.Prepare(v.problem, v.Params)
				return err
			})
		})
	}
	compiling.Wait()
}

// settings returns all of a solver's for --all-params, and all of a vendor's algorithms.
// Otherwise it returns the one with which the solver took part in the search.
func (b *bench) settings(s driver.Solver, p conv.Problem, chosen find.Choice) []driver.Params {
	all, name := s.Params(p), s.Info().Name
	if b.allParams || s.Info().Vendor {
		return all
	}
	for _, c := range append(chosen.Losers, find.Candidate{Solver: chosen.Solver, Params: chosen.Params}) {
		if c.Solver == name && slices.Contains(all, c.Params) {
			return []driver.Params{c.Params}
		}
	}
	return all[:1]
}

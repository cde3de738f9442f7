package optim

import "github.com/findconv/findconv/internal/bridge/vm"

// Package checkpoint reaches a solver's state through this, so that none of it need be exported.
func init() { vm.SolverOf = func(s any) *vm.Solver { return &s.(*Solver).solver } }

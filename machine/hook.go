package machine

import "github.com/findconv/findconv/internal/bridge/vm"

// Package checkpoint reaches a machine's state through this, so that none of it need be exported.
func init() { vm.MachineOf = func(m any) *vm.Machine { return m.(*Machine).vm } }

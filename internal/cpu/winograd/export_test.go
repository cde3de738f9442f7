package winograd

import "testing"

// AlwaysRepair keeps the plans that a test prepares from handing forward or backward-data over to a direct solver.
func AlwaysRepair(t *testing.T) {
	usual := repairMargin
	repairMargin = 1e6
	t.Cleanup(func() { repairMargin = usual })
}

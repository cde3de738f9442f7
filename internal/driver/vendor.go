package driver

import "slices"

// VendorDevice is a Device whose maker has a convolution library. That is slow to load and
// may be absent, so its solver is not among the device's Solvers.
type VendorDevice interface {
	// VendorName returns the solver's name, or "" if it is turned off. It loads nothing.
	VendorName() string
	// VendorSolver loads the library, and returns nil if it cannot be used.
	VendorSolver() Solver
}

// VendorSolverOf loads and returns the solver of a device's vendor, or nil.
func VendorSolverOf(d Device) Solver {
	if v, ok := d.(VendorDevice); ok {
		return v.VendorSolver()
	}
	return nil
}

// AllSolvers returns a device's own solvers, and then that of its vendor if it loads.
func AllSolvers(d Device) []Solver {
	if vendor := VendorSolverOf(d); vendor != nil {
		return append(slices.Clip(d.Solvers()), vendor)
	}
	return d.Solvers()
}

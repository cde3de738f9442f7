package driver

import "github.com/findconv/findconv/internal/gemm"

// GEMM is a device's matrix product. It takes any geometry that passes its Check.
type GEMM interface {
	// Kernels lists the ways to run the geometry, the most promising first. At
	// least one is deterministic, and the order does not depend on the thread count.
	Kernels(g gemm.Geometry) []GEMMKernel
	// Prepare refuses parameters that Kernels does not list.
	Prepare(g gemm.Geometry, params Params) (GEMMPlan, error)
}

// GEMMKernel is one way to run a geometry.
type GEMMKernel struct {
	Params        Params
	Workspace     int // bytes
	Splits        int // how many parts the sum along k is cut into; 1 for none
	Deterministic bool
}

// GEMMPlan is a GEMM prepared for one geometry, under the rules of Plan.
type GEMMPlan interface {
	Run(s Stream, args GEMMArgs) error
}

// GEMMArgs holds a product's operands. With a Beta of 0, C is not read.
type GEMMArgs struct {
	Alpha, Beta               float64
	A, B, C                   Buffer
	OffsetA, OffsetB, OffsetC int // elements
	Workspace                 Buffer
}

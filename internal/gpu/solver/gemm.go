package solver

import (
	"cmp"
	"slices"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gemm"
	"github.com/findconv/findconv/internal/gpu/kernel"
	"github.com/pkg/errors"
)

// GEMM returns the matrix product of the loader's GPU.
func GEMM(l kernel.Loader) driver.GEMM { return deviceGEMM{l} }

type deviceGEMM struct{ loader kernel.Loader }

// gemmWay is one way to run a geometry. Offsets come only with a run, so there is a second
// schedule of the same kernels for those that spoil the alignment.
type gemmWay struct {
	driver.GEMMKernel
	aligned, unaligned *schedule
}

func (d deviceGEMM) Kernels(g gemm.Geometry) []driver.GEMMKernel {
	var kernels []driver.GEMMKernel
	for _, way := range d.ways(g) {
		kernels = append(kernels, way.GEMMKernel)
	}
	return kernels
}

func (d deviceGEMM) Prepare(g gemm.Geometry, params driver.Params) (driver.GEMMPlan, error) {
	ways := d.ways(g)
	i := slices.IndexFunc(ways, func(way gemmWay) bool { return way.Params == params })
	if i < 0 {
		return nil, errors.Errorf("the GPU's GEMM has no parameters %q for %v", params, g)
	}
	aligned, err := ways[i].aligned.load(d.loader)
	if err != nil {
		return nil, err
	}
	return gemmPlan{aligned, program{ways[i].unaligned.grids(), aligned.kernels}, g.Type}, nil
}

// ways lists the cheapest first. The naive kernel takes what 32-bit indices cannot.
func (d deviceGEMM) ways(g gemm.Geometry) []gemmWay {
	m := machineOf(d.loader.Target())
	var ways []gemmWay
	for _, b := range m.blockings(g.Type, g.Precision, g.M) {
		for _, b.atomic = range []bool{false, true} {
			if way := tiledGEMM(m, g, b); !way.aligned.tooLarge && (way.Splits > 1 || !b.atomic) {
				ways = append(ways, way)
			}
		}
	}
	s := newSchedule(m, g.Type, false)
	s.naiveGEMM(g, operandsOf(conv.Epilogue{}))
	ways = append(ways, gemmWay{driver.GEMMKernel{Params: "naive", Splits: 1, Deterministic: true}, s, s})
	slices.SortStableFunc(ways, func(a, b gemmWay) int { return cmp.Compare(a.aligned.seconds(), b.aligned.seconds()) })
	return ways
}

func tiledGEMM(m machine, g gemm.Geometry, b blocking) gemmWay {
	way := gemmWay{aligned: newSchedule(m, g.Type, false), unaligned: newSchedule(m, g.Type, false)}
	lenA, lenB, lenC := g.Lens()
	way.aligned.index(max(lenA, lenB, lenC, g.LDA, g.LDB, g.LDC))
	if way.aligned.tooLarge {
		return way
	}
	stored := func(rows, columns int, transposed bool, pitch, stride int) matrix {
		if transposed {
			rows, columns = columns, rows
		}
		return contiguous(rows, columns, pitch, stride*int(flag(g.Batch > 1)))
	}
	left, right := stored(g.M, g.K, g.TransA, g.LDA, g.StrideA), stored(g.K, g.N, g.TransB, g.LDB, g.StrideB)
	c := stored(g.M, g.N, false, g.LDC, g.StrideC)
	p := matrixProduct(g.Type, g.Batch, left, !g.TransA, right, g.TransB, c)
	b = b.accurate(g.K)
	splits := way.aligned.multiply(p, b, operandsOf(conv.Epilogue{}))

	left.wide, right.wide, c.wide = 0, 0, 0
	p.shape = matrixProduct(g.Type, g.Batch, left, !g.TransA, right, g.TransB, c).shape
	way.unaligned.multiply(p, b, operandsOf(conv.Epilogue{}))

	way.GEMMKernel = driver.GEMMKernel{
		Params: driver.Params(b.String()), Workspace: way.aligned.workspace, Splits: splits, Deterministic: !b.atomic,
	}
	if b.atomic {
		way.Params += ",atomic"
	}
	return way
}

type gemmPlan struct {
	aligned, unaligned program
	element            conv.Type
}

func (p gemmPlan) Run(s driver.Stream, args driver.GEMMArgs) error {
	const packAlignment = 16
	at := func(b driver.Buffer, offset int) uintptr { return b.Address() + uintptr(offset*p.element.Size()) }
	a, b, c := at(args.A, args.OffsetA), at(args.B, args.OffsetB), at(args.C, args.OffsetC)
	program := p.aligned
	if (a|b|c)%packAlignment != 0 {
		program = p.unaligned
	}
	buffers := addresses{first: a, second: b, result: c, workspace: args.Workspace.Address()}
	return program.run(s, args.Alpha, args.Beta, buffers)
}

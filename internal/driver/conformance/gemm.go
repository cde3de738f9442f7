package conformance

import (
	"math"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gemm"
	"github.com/pkg/errors"
)

// Geometries returns the suite's matrix products: each size under all four
// transposes, with tight and loose leading dimensions taking turns.
func Geometries(t conv.Type, precision conv.Precision) []gemm.Geometry {
	sizes := []struct{ m, n, k, batch int }{
		{1, 1, 1, 1}, {5, 7, 3, 2}, {1, 40, 19, 1}, {33, 1, 20, 3}, {64, 64, 32, 1},
		{67, 131, 45, 2}, {6, 5, 1100, 2}, {20, 35, 2500, 1},
	}
	var geometries []gemm.Geometry
	for i, size := range sizes {
		for j := range 4 {
			g := gemm.Geometry{
				Type: t, Precision: precision, M: size.m, N: size.n, K: size.k, Batch: size.batch,
				TransA: j&1 != 0, TransB: j&2 != 0,
			}
			rowsA, columnsA, rowsB, columnsB := g.M, g.K, g.K, g.N
			if g.TransA {
				rowsA, columnsA = columnsA, rowsA
			}
			if g.TransB {
				rowsB, columnsB = columnsB, rowsB
			}
			slack := (i + j) % 2
			g.LDA, g.LDB, g.LDC = columnsA+3*slack, columnsB+slack, g.N+5*slack
			g.StrideA, g.StrideB, g.StrideC = rowsA*g.LDA*(1-slack), rowsB*g.LDB+slack, g.M*g.LDC+2*slack
			geometries = append(geometries, g)
		}
	}
	return geometries
}

// RunGEMM checks a device's GEMM with beta 0, 1 and another, with and without offsets.
// Without AllParams a geometry gets its first kernel, its first that splits, and one more in turn.
func RunGEMM(device driver.Device, o Options) Report {
	var report Report
	for i, g := range Geometries(o.Type, o.Precision) {
		kernels := device.GEMM().Kernels(g)
		split := false
		for j, kernel := range kernels {
			firstSplit := kernel.Splits > 1 && !split
			split = split || firstSplit
			if o.skips(g.FLOP()) || !o.AllParams && j != 0 && j != i%len(kernels) && !firstSplit {
				continue
			}
			for b, beta := range []float64{0, 1, -0.75} {
				offset := (i/2 + b) % 2
				report.add(CheckGEMM(device, g, kernel, driver.GEMMArgs{
					Alpha: 1 + 0.5*float64((i+b)%3), Beta: beta, OffsetA: offset,
					OffsetB: 6 * offset, OffsetC: 3 * offset,
				}))
			}
		}
	}
	return report
}

// CheckGEMM runs one kernel with the scalars and offsets of args, and compares it
// with the reference. The gaps between rows hold NaN, and so does C when beta is 0.
func CheckGEMM(device driver.Device, g gemm.Geometry, kernel driver.GEMMKernel, args driver.GEMMArgs) error {
	check := checkGEMM[float32]
	if g.Type == conv.Float64 {
		check = checkGEMM[float64]
	}
	return errors.Wrapf(check(device, g, kernel, args), "GEMM %q on %v, alpha %g, beta %g, offsets %d,%d,%d",
		kernel.Params, g, args.Alpha, args.Beta, args.OffsetA, args.OffsetB, args.OffsetC)
}

func checkGEMM[T conv.Float](
	device driver.Device, g gemm.Geometry, kernel driver.GEMMKernel, args driver.GEMMArgs,
) error {
	plan, err := device.GEMM().Prepare(g, kernel.Params)
	if err != nil {
		return err
	}
	lenA, lenB, lenC := g.Lens()
	a, b, c := nans[T](args.OffsetA+lenA), nans[T](args.OffsetB+lenB), nans[T](args.OffsetC+lenC)
	fill := func(data []T, seed, rows, columns int, index func(batch, row, column int) int) {
		eachElement(g.Batch, rows, columns, func(batch, row, column int) {
			at := index(batch, row, column)
			data[at] = T(conv.Seeded(seed, at))
		})
	}
	fill(a[args.OffsetA:], 1, g.M, g.K, g.IndexA)
	fill(b[args.OffsetB:], 2, g.K, g.N, g.IndexB)
	if args.Beta != 0 {
		fill(c[args.OffsetC:], 3, g.M, g.N, g.IndexC)
	}

	r, err := newHarness(device)
	if err != nil {
		return err
	}
	defer r.close()
	result := r.result(driver.Bytes(c), g.Type)
	args.A, args.B = r.operand("A", driver.Bytes(a), g.Type).Buffer, r.operand("B", driver.Bytes(b), g.Type).Buffer
	args.C, args.Workspace = result.Buffer, r.workspace(kernel.Workspace).Buffer
	after := make([]T, len(c))
	if err := r.run(func() error { return plan.Run(r.stream, args) }, result, driver.Bytes(after)); err != nil {
		return err
	}

	var got []T
	var want []float64
	eachElement(g.Batch, g.M, g.N, func(batch, i, j int) {
		at := args.OffsetC + g.IndexC(batch, i, j)
		value := args.Alpha * gemm.ReferenceAt(g, a[args.OffsetA:], b[args.OffsetB:], batch, i, j)
		if args.Beta != 0 {
			value += args.Beta * float64(c[at])
		}
		got, want = append(got, after[at]), append(want, value)
		after[at] = T(math.NaN())
	})
	for at, v := range after {
		if !isNaN(v) {
			return errors.Errorf("wrote element %d of C, which is outside the matrix", at)
		}
	}
	return compare(got, want, conv.Tolerance(g.Type, g.Precision))
}

func nans[T conv.Float](n int) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = T(math.NaN())
	}
	return values
}

func eachElement(batches, rows, columns int, visit func(batch, row, column int)) {
	for batch := range batches {
		for row := range rows {
			for column := range columns {
				visit(batch, row, column)
			}
		}
	}
}

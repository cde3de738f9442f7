package find

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/findconv/findconv/findmode"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find/testbench"
	"github.com/findconv/findconv/internal/gemm"
)

var product = gemm.Geometry{M: 5, N: 7, K: 9, TransB: true, LDA: 10, LDB: 9, LDC: 8, Batch: 2, StrideA: 50, StrideC: 41}

// withKernels adds kernels k0, k1... that take so many milliseconds. The odd ones split k with atomics.
func withKernels(d *fakeDevice, times ...time.Duration) *fakeDevice {
	for i, takes := range times {
		d.kernels = append(d.kernels, fakeKernel{takes: takes * ms, GEMMKernel: driver.GEMMKernel{
			Params: driver.Params(fmt.Sprint("k", i)), Splits: 1 + i%2, Deterministic: i%2 == 0, Workspace: 256 * i,
		}})
	}
	return d
}

func TestGEMMSearch(t *testing.T) {
	captureLog(t)
	dir := t.TempDir()
	for _, row := range []struct {
		name    string
		request GEMMRequest
		want    string
	}{
		{"FAST", GEMMRequest{Mode: findmode.Fast}, "k0 heuristic, ran "},
		{"a short budget", GEMMRequest{Budget: 9 * ms}, "k0 search, ran k0"},
		{"the default", GEMMRequest{}, "k1 search, ran k0 k1 k2"},
		{"stored", GEMMRequest{}, "k1 db, ran "},
		{"HYBRID, where k3 is wrong", GEMMRequest{Mode: findmode.Hybrid}, "k5 search, ran k0 k1 k2 k3 k4 k5"},
		{"stored in full", GEMMRequest{}, "k5 db, ran "},
		{"deterministic", GEMMRequest{Mode: findmode.Hybrid, Deterministic: true}, "k4 search, ran k0 k2 k4"},
		{"stored deterministic", GEMMRequest{Deterministic: true}, "k4 db, ran "},
		{"no workspace", GEMMRequest{WorkspaceLimit: new(0)}, "k0 search, ran k0"},
	} {
		d := withKernels(newFake(), 9, 6, 7, 1, 4, 3)
		d.kernels[3].wrong = true
		row.request.Geometry = product
		c, err := d.finder(dir, onlyVar, "naive").FindGEMM(t.Context(), d, row.request)
		if err != nil {
			t.Fatal(err)
		}
		expect(t, row.name, fmt.Sprintf("%s %s, ran %s", c.Params, c.Source, d.ran()), row.want)
		expect(t, row.name, c.Plan.(fakeGEMMPlan).kernel.Params, c.Params)
		expect(t, "borrowed", d.inUse+d.streams, 0)
	}
}

func TestGEMMSearchKeepsToItsBudget(t *testing.T) {
	for _, budget := range []time.Duration{5 * ms, 21 * ms, 80 * ms} {
		d := withKernels(newFake(), slices.Repeat([]time.Duration{2}, 50)...)
		_, err := d.finder(t.TempDir()).FindGEMM(t.Context(), d, GEMMRequest{
			Geometry: product, Mode: findmode.Hybrid, Budget: budget,
		})
		const lastRun, verification = 2 * ms, 2 * ms
		if err != nil || d.now < budget || d.now > budget+lastRun+verification {
			t.Errorf("spent %v of a budget of %v, error %v", d.now, budget, err)
		}
	}
}

func TestGEMMRefusesABadGeometry(t *testing.T) {
	d := withKernels(newFake(), 1)
	g := product
	g.LDA = g.K - 1
	if _, err := d.finder(t.TempDir()).FindGEMM(t.Context(), d, GEMMRequest{Geometry: g}); err == nil {
		t.Error("took rows that overlap")
	}
}

func TestHugeGEMMIsTimedOnAPart(t *testing.T) {
	d := withKernels(newFake(), 1)
	for trans := range 4 {
		const n = 1 << 15
		g := gemm.Geometry{
			M: n, N: n, K: n, LDA: n + 1, LDB: n, LDC: n, TransA: trans&1 != 0, TransB: trans&2 != 0, Batch: 3,
			StrideC: n * n,
		}
		j, err := d.finder("").gemmJob(d, GEMMRequest{Geometry: g})
		if err != nil {
			t.Fatal(err)
		}
		part := j.subproblem(j.candidates, 1).(gemmSubproblem).part
		if err := part.Check(); err != nil || testbench.ForGEMM(part).Bytes() > 12<<20 {
			t.Errorf("the part is %v, error %v", part, err)
		}
	}
}

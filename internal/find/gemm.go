package find

import (
	"slices"
	"strings"
	"time"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find/db"
	"github.com/findconv/findconv/internal/find/testbench"
	"github.com/findconv/findconv/internal/gemm"
)

// QuickKernels is the most of a GEMM's kernels that the default mode tries. They are marked as dynamic to that end.
const QuickKernels = 3

// A product of fewer operations than smallProduct takes a GPU little longer than its launch, whichever
// the kernel. So a slow compiler builds only one for it.
const smallProduct = 1e7

// gemmTask is a matrix product. Each of its kernels is a candidate with one setting.
type gemmTask struct {
	geometry gemm.Geometry
	gemm     driver.GEMM
	limits   partLimits
}

func (f *Finder) gemmJob(dev driver.Device, r GEMMRequest) (*job, error) {
	if err := r.Geometry.Check(); err != nil {
		return nil, err
	}
	info, p := dev.Info(), newPolicy(f.cfg, r.Mode, r.Budget, r.Tune)
	p.trustNearby = false
	j := &job{
		task: &gemmTask{r.Geometry, dev.GEMM(), limitsOn(info).forPolicy(p)}, policy: p,
		store: f.store, device: dev, info: info, key: db.KeyOfGEMM(info, r.Geometry, r.Deterministic),
	}
	quick := QuickKernels
	if info.SlowCompiler && r.Geometry.FLOP() < smallProduct {
		quick = 1
	}
	for _, kernel := range dev.GEMM().Kernels(r.Geometry) {
		c := &candidate{
			SolverInfo: driver.SolverInfo{
				Name: strings.TrimSpace("gemm " + string(kernel.Params)), Dynamic: len(j.candidates) < quick,
			},
			limit:        r.WorkspaceLimit,
			askCost:      func() time.Duration { return 0 },
			askParams:    func() []driver.Params { return []driver.Params{kernel.Params} },
			askWorkspace: func(driver.Params) int { return kernel.Workspace },
		}
		allowed := !slices.Contains(r.Exclude, c.Name) && (kernel.Deterministic || !r.Deterministic)
		if c.accepts(kernel.Params) && allowed {
			j.candidates = append(j.candidates, c)
		}
	}
	return j, nil
}

func (t *gemmTask) prepare(_ *candidate, params driver.Params) (any, error) {
	return t.gemm.Prepare(t.geometry, params)
}

// subproblem halves the product until it is within the limits, as long as the first candidate is still listed.
func (t *gemmTask) subproblem(candidates []*candidate, length int) subproblem {
	sub := gemmSubproblem{t, t.geometry}
	for {
		if sub.spec().Bytes() <= t.limits.bytes && sub.part.FLOP() <= t.limits.lengthened(length).flop {
			return sub
		}
		half := gemmSubproblem{t, halved(sub.part)}
		_, listed := half.kernel(candidates[0].defaultParams())
		if !listed || half.part == sub.part {
			return sub
		}
		sub = half
	}
}

// halved cuts the batch, or else the longest side, and closes the gaps between rows.
func halved(g gemm.Geometry) gemm.Geometry {
	side := &g.Batch
	if g.Batch == 1 {
		side = slices.MaxFunc([]*int{&g.M, &g.N, &g.K}, func(a, b *int) int { return *a - *b })
	}
	*side = conv.CeilDiv(*side, 2)
	g.LDA, g.LDB, g.LDC = g.K, g.N, g.N
	if g.TransA {
		g.LDA = g.M
	}
	if g.TransB {
		g.LDB = g.K
	}
	g.StrideA, g.StrideB, g.StrideC = min(g.StrideA, g.M*g.K), min(g.StrideB, g.K*g.N), g.M*g.N
	return g
}

type gemmSubproblem struct {
	*gemmTask
	part gemm.Geometry
}

func (sub gemmSubproblem) whole() bool { return sub.part == sub.geometry }

func (sub gemmSubproblem) kernel(params driver.Params) (driver.GEMMKernel, bool) {
	kernels := sub.gemm.Kernels(sub.part)
	if i := slices.IndexFunc(kernels, func(k driver.GEMMKernel) bool { return k.Params == params }); i >= 0 {
		return kernels[i], true
	}
	return driver.GEMMKernel{}, false
}

func (sub gemmSubproblem) spec() testbench.Spec { return testbench.ForGEMM(sub.part) }

func (sub gemmSubproblem) setUp(_ *candidate, params driver.Params, _ bool) (setup, error) {
	kernel, listed := sub.kernel(params)
	if !listed {
		return setup{}, errSettingUnlisted
	}
	return setup{
		scale: sub.geometry.FLOP() / sub.part.FLOP(),
		prepare: func() (any, testbench.Subject, error) {
			plan, err := sub.gemm.Prepare(sub.part, params)
			return plan, testbench.GEMM(plan, kernel.Workspace), err
		},
	}, nil
}

package find

import (
	"slices"
	"strings"
	"time"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find/db"
	"github.com/findconv/findconv/internal/find/rig"
	"github.com/findconv/findconv/internal/gemm"
)

// quickKernels is how many of a GEMM's kernels stand for its dynamic solvers: those that the default mode tries.
const quickKernels = 3

// gemmTask is a matrix product. Each of its kernels is a candidate with one setting.
type gemmTask struct {
	geometry gemm.Geometry
	gemm     driver.GEMM
	room     room
}

func (f *Finder) gemmJob(dev driver.Device, r GEMMRequest) (*job, error) {
	if err := r.Geometry.Check(); err != nil {
		return nil, err
	}
	info, p := dev.Info(), newPolicy(f.cfg, r.Mode, r.Budget, r.Tune)
	p.trustNearby = false
	j := &job{
		task: &gemmTask{r.Geometry, dev.GEMM(), roomOn(info).under(p)}, policy: p,
		store: f.store, device: dev, info: info, key: db.KeyOfGEMM(info, r.Geometry, r.Deterministic),
	}
	for _, kernel := range dev.GEMM().Kernels(r.Geometry) {
		c := &candidate{
			SolverInfo: driver.SolverInfo{
				Name: strings.TrimSpace("gemm " + string(kernel.Params)), Dynamic: len(j.candidates) < quickKernels,
			},
			limit:        r.WorkspaceLimit,
			askCost:      func() time.Duration { return 0 },
			askParams:    func() []driver.Params { return []driver.Params{kernel.Params} },
			askWorkspace: func(driver.Params) int { return kernel.Workspace },
		}
		if c.accepts(kernel.Params) && !slices.Contains(r.Exclude, c.Name) && (kernel.Deterministic || !r.Deterministic) {
			j.candidates = append(j.candidates, c)
		}
	}
	return j, nil
}

func (t *gemmTask) prepare(_ *candidate, params driver.Params) (any, error) {
	return t.gemm.Prepare(t.geometry, params)
}

// heat halves the product until it fits the room, as long as the first candidate is still listed.
func (t *gemmTask) heat(candidates []*candidate, longer int) heat {
	h := gemmHeat{t, t.geometry}
	for {
		if h.layout().Bytes() <= t.room.bytes && h.part.FLOP() <= t.room.longer(longer).flop {
			return h
		}
		half := gemmHeat{t, halved(h.part)}
		if _, listed := half.kernel(candidates[0].usual()); !listed || half.part == h.part {
			return h
		}
		h = half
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

type gemmHeat struct {
	*gemmTask
	part gemm.Geometry
}

func (h gemmHeat) whole() bool { return h.part == h.geometry }

func (h gemmHeat) kernel(params driver.Params) (driver.GEMMKernel, bool) {
	kernels := h.gemm.Kernels(h.part)
	if i := slices.IndexFunc(kernels, func(k driver.GEMMKernel) bool { return k.Params == params }); i >= 0 {
		return kernels[i], true
	}
	return driver.GEMMKernel{}, false
}

func (h gemmHeat) layout() rig.Layout { return rig.ForGEMM(h.part) }

func (h gemmHeat) fit(_ *candidate, params driver.Params, _ bool) (fitting, error) {
	kernel, listed := h.kernel(params)
	if !listed {
		return fitting{}, errUnfit
	}
	return fitting{
		scale: h.geometry.FLOP() / h.part.FLOP(),
		prepare: func() (any, rig.Subject, error) {
			plan, err := h.gemm.Prepare(h.part, params)
			return plan, rig.GEMM(plan, kernel.Workspace), err
		},
	}, nil
}

package solver

import (
	"fmt"
	"time"
	"unsafe"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu/kernel"
	"github.com/pkg/errors"
)

const (
	naiveThreads   = 128
	naiveMaxBlocks = 1 << 20
)

type naive struct{ loader kernel.Loader }

func (naive) Info() driver.SolverInfo {
	return driver.SolverInfo{
		Name: "gpu-naive", Number: 101, Version: 1, Dynamic: true, Deterministic: true, Naive: true,
		Summary: "a thread for each element, with 64-bit indices and sums",
	}
}

func (naive) Applies(conv.Problem) bool                 { return true }
func (naive) Params(conv.Problem) []driver.Params       { return []driver.Params{""} }
func (naive) Workspace(conv.Problem, driver.Params) int { return 0 }

func (s naive) Cost(p conv.Problem) time.Duration {
	const nanosecondsPerFLOP, threadsPerUnit = 100, 1024
	busy := min(p.Len(p.Pass.Result()), threadsPerUnit*s.loader.Target().ComputeUnits)
	return 5*time.Microsecond + time.Duration(min(p.FLOP()*nanosecondsPerFLOP/float64(busy), 1e18))
}

type naiveArgs struct {
	x, w, y, bias                          uint64
	slope                                  float64
	results                                int64
	batch, groups, channels, filters       int64
	in, filter, out, pad, stride, dilation [3]int64
}

func (s naive) Prepare(p conv.Problem, params driver.Params) (driver.Plan, error) {
	if params != "" {
		return nil, errors.Errorf("gpu-naive has no parameters %q", params)
	}
	pass := [...]string{"Forward", "BackwardData", "BackwardWeights"}[p.Pass]
	kernels, err := s.loader.Load(kernel.Spec{
		Name: "naive", Sources: sources("epilogue", "naive"), Template: []string{typeName(p.Type), pass, fmt.Sprint(naiveThreads)},
		ArgsType: "NaiveArgs<" + typeName(p.Type) + ">", ArgsSize: int(unsafe.Sizeof(naiveArgs{})), Threads: naiveThreads,
	})
	if err != nil {
		return nil, err
	}
	return naivePlan{p, kernels[0]}, nil
}

type naivePlan struct {
	conv.Problem
	kernel kernel.Kernel
}

func (p naivePlan) Run(s driver.Stream, b driver.Args) error {
	wide := func(a conv.Axes) [3]int64 { return [3]int64{int64(a[0]), int64(a[1]), int64(a[2])} }
	results := p.Len(p.Pass.Result())
	args := naiveArgs{
		x: uint64(b.X.Address()), w: uint64(b.W.Address()), y: uint64(b.Y.Address()), slope: 1, results: int64(results),
		batch: int64(p.N), groups: int64(p.Groups), channels: int64(p.C / p.Groups), filters: int64(p.K / p.Groups),
		in: wide(p.In), filter: wide(p.Filter), out: wide(p.Out), pad: wide(p.Pad), stride: wide(p.Stride), dilation: wide(p.Dilation),
	}
	if p.Bias {
		args.bias = uint64(b.Bias.Address())
	}
	if p.Rectify {
		args.slope = p.Slope
	}
	return p.kernel.Launch(s, [3]int{min(conv.CeilDiv(results, naiveThreads), naiveMaxBlocks), 1, 1}, kernel.Args(&args))
}

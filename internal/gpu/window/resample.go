package window

import (
	"encoding/binary"
	"fmt"
	"math"
	"unsafe"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/gpu/kernel"
	"github.com/findconv/findconv/internal/resample"
	"github.com/pkg/errors"
)

const slicesPerThread = 4

// resampleArgs mirrors ResampleArgs.
type resampleArgs struct {
	x, y, starts, taps    uint64
	blocks, count         int64
	outer, in, out, inner int64
	narrow                int64
}

func resampleSpec(t conv.Type) kernel.Spec {
	return kernel.Spec{
		Name: "resample", Sources: []string{commonSource, resampleSource},
		Defines:  append(defines(t), fmt.Sprint("SLICES=", slicesPerThread)),
		ArgsType: "ResampleArgs", ArgsSize: int(unsafe.Sizeof(resampleArgs{})), Threads: threads,
	}
}

func (b backEnd) PrepareResampling(p resample.Problem) (driver.ResamplingPlan, error) {
	if err := p.Check(); err != nil {
		return nil, err
	}
	kernels, err := b.loader.Load(resampleSpec(p.Type))
	if err != nil {
		return nil, err
	}
	count := conv.CeilDiv(p.Outer, slicesPerThread) * p.Table.Out() * p.Inner
	blocks := min(conv.CeilDiv(count, threads), blocksPerUnit*max(b.loader.Target().ComputeUnits, 1))
	plan := &resamplingPlan{problem: p, kernel: kernels[0], table: encodeTable(p), args: resampleArgs{
		blocks: int64(blocks), count: int64(count),
		outer: int64(p.Outer), in: int64(p.Table.In()), out: int64(p.Table.Out()), inner: int64(p.Inner),
	}}
	if max(p.InLen(), p.OutLen()) < narrowLimit {
		plan.args.narrow = 1
	}
	plan.needs = driver.ResamplingNeeds(p, plan.table)
	return plan, nil
}

// encodeTable returns the kernel's taps, and after them the starts.
func encodeTable(p resample.Problem) (table []byte) {
	order := binary.NativeEndian
	for _, tap := range p.Table.Taps() {
		table = order.AppendUint32(table, uint32(tap.Index))
		if p.Type == conv.Float32 {
			table = order.AppendUint32(table, math.Float32bits(float32(tap.Weight)))
		} else {
			const padding = 0
			table = order.AppendUint64(order.AppendUint32(table, padding), math.Float64bits(tap.Weight))
		}
	}
	start := 0
	for i := range p.Table.Out() {
		table = order.AppendUint32(table, uint32(start))
		start += len(p.Table.Row(i))
	}
	return order.AppendUint32(table, uint32(start))
}

type resamplingPlan struct {
	problem resample.Problem
	needs   driver.WindowNeeds
	kernel  kernel.Kernel
	table   []byte
	args    resampleArgs // without the addresses
}

func (p *resamplingPlan) Table() []byte { return p.table }

func (p *resamplingPlan) Run(s driver.Stream, buffers driver.WindowArgs) error {
	if err := p.needs.Check(buffers); err != nil {
		return errors.Wrap(err, p.problem.String())
	}
	args, tapBytes := p.args, 2*p.problem.Type.Size()
	args.x, args.y = uint64(buffers.Inputs[0].Address()), uint64(buffers.Outputs[0].Address())
	args.taps = uint64(buffers.Inputs[1].Address())
	args.starts = args.taps + uint64(len(p.problem.Table.Taps())*tapBytes)
	return p.kernel.Launch(s, [3]int{int(args.blocks), 1, 1}, kernel.Args(&args))
}

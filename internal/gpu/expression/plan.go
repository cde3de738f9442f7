package expression

import (
	"encoding/binary"
	"sync"

	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/expr"
	"github.com/findconv/findconv/internal/gpu/kernel"
	"github.com/pkg/errors"
)

// gridLimit is the most blocks of one launch: HIP counts a grid's threads in 32 bits. Tests lower it.
var gridLimit = 1 << 31 / threads

type plan struct {
	*arrangement
	function  kernel.Kernel
	launches  []launch
	scalars   []scalarSlot
	workspace int
}

type launch struct {
	blocks int
	args   []byte
}

// scalarSlot says at which byte of the arguments one of a run's scalars goes.
type scalarSlot struct{ scalar, at int }

func newPlan(a *arrangement, target kernel.Target) *plan {
	p := &plan{arrangement: a}
	for _, t := range a.tilings(target) {
		for first := 0; first < t.blocks(); first += gridLimit {
			p.launches = append(p.launches, launch{min(t.blocks()-first, gridLimit), a.args(t, first)})
		}
		if t.gathers {
			p.workspace = a.packs(a.kept) * t.parts * a.columns() * a.totalsBytes()
		}
	}
	at := a.numbersAt()
	for _, in := range a.Code {
		if in.Op == expr.Scalar {
			p.scalars = append(p.scalars, scalarSlot{in.Index, at})
		}
		if isNumber(in) {
			at += a.Type.Size()
		}
	}
	return p
}

// totalsBytes returns the size of a Total of each of the kernel's reductions, together.
func (a *arrangement) totalsBytes() (bytes int) {
	reals := [...]int{expr.Sum: 1, expr.Mean: 1, expr.Greatest: 1, expr.Variance: 4}
	for _, out := range a.Outputs {
		bytes += reals[out.Reduction] * a.Type.Size()
	}
	return bytes
}

func (p *plan) Workspace() int { return p.workspace }

// argsPool lets a plan run on several streams at once, with no allocation.
var argsPool = sync.Pool{New: func() any { return new([]byte) }}

func (p *plan) Run(s driver.Stream, args driver.ExpressionArgs) error {
	if err := args.Check(p.Kernel, p.workspace); err != nil {
		return errors.Wrap(err, p.Kernel.String())
	}
	bytes := argsPool.Get().(*[]byte)
	defer argsPool.Put(bytes)
	for _, l := range p.launches {
		*bytes = append((*bytes)[:0], l.args...)
		p.bind(*bytes, &args)
		if err := p.function.Launch(s, [3]int{l.blocks, 1, 1}, *bytes); err != nil {
			return err
		}
	}
	return nil
}

// bind writes a run's buffers, keys and scalars into a launch's arguments.
func (p *plan) bind(to []byte, args *driver.ExpressionArgs) {
	size, aligned := p.Type.Size(), uint64(1)
	for i := range p.operands {
		o := &p.operands[i]
		var buffer driver.Buffer
		switch {
		case o.access == random:
			binary.LittleEndian.PutUint64(to[p.sequenceAt(i):], args.Keys[i])
			continue
		case i < len(args.Inputs):
			buffer = args.Inputs[i]
		default:
			buffer = args.Outputs[i-len(args.Inputs)]
		}
		address := uint64(buffer.Address()) + uint64(o.Offset*size)
		if o.access == packed && address&uint64(p.width*size-1) != 0 {
			aligned = 0
		}
		binary.LittleEndian.PutUint64(to[tensorsAt+8*i:], address)
	}
	binary.LittleEndian.PutUint64(to[workspaceAt:], uint64(args.Workspace.Address()))
	binary.LittleEndian.PutUint64(to[alignedAt:], aligned)
	for _, slot := range p.scalars {
		putReal(to[slot.at:], p.Type, args.Scalars[slot.scalar])
	}
}

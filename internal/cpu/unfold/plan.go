package unfold

import (
	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/grid"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/cpu/stencil"
	"github.com/findconv/findconv/internal/cpu/work"
	"github.com/findconv/findconv/internal/driver"
)

type plan[T conv.Float] struct {
	*blocking[T]
	fullProduct, shortProduct driver.GEMMPlan
	folding, copying          float64 // cycles of a slab
}

func (c *blocking[T]) Prepare() driver.Plan {
	return &plan[T]{c, c.full.Prepare(), c.last().Prepare(), c.foldingCycles(), c.copyingCycles()}
}

// round is what the steps of one slab work on.
type round[T conv.Float] struct {
	*plan[T]
	slab            grid.Slab
	x, y            []T
	matrices, copyY []T
	t               stencil.Tensors[T]
}

func (p *plan[T]) Run(stream driver.Stream, args driver.Args) error {
	t := stencil.TensorsOf[T](&p.Problem, stream, args)
	matrices, copyY := p.arrays()
	r := round[T]{
		plan: p, x: driver.Elements[T](args.X)[:p.Len(conv.X)], y: driver.Elements[T](args.Y), t: t,
		matrices: t.Workspace[:matrices], copyY: t.Workspace[matrices:][:copyY],
	}
	// Slabs of one image overlap in x, so none of them can start or finish it.
	shareX := p.Pass == conv.BackwardData && !p.wholeImages()
	overX := sweep[T]{k: p.k, data: r.x, channels: p.C, volume: p.In.Volume(), clears: true}
	if shareX {
		if err := overX.run(t.Limit); err != nil {
			return err
		}
	}
	for i := range p.slabs.Count() {
		r.slab = p.slabs.At(i)
		if err := r.run(stream, i == 0); err != nil {
			return err
		}
	}
	if !shareX {
		return nil
	}
	overX.clears, overX.epilogue = false, t.Epilogue
	return overX.run(t.Limit)
}

func (c *blocking[T]) wholeImages() bool { return c.slabs.Full().Extent == c.Out }

func (r *round[T]) run(stream driver.Stream, first bool) error {
	if r.Pass != conv.BackwardData {
		if err := r.moveX(); err != nil {
			return err
		}
	}
	if r.Pass != conv.Forward && r.copiesY() {
		if err := r.moveY(); err != nil {
			return err
		}
	}
	if err := r.multiply(stream, first); err != nil {
		return err
	}
	switch {
	case r.Pass == conv.BackwardData:
		return r.moveX()
	case r.Pass == conv.Forward && (r.copiesY() || !r.t.Idle()):
		return r.moveY()
	}
	return nil
}

func (r *round[T]) multiply(stream driver.Stream, first bool) error {
	of, roles := [...][]T{conv.X: r.matrices, conv.W: r.t.Filter, conv.Y: r.slabOfY()}, r.roles()
	if r.copiesY() {
		of[conv.Y] = r.copyY
	}
	args := driver.GEMMArgs{
		A: driver.HostBuffer(of[roles[0]]), B: driver.HostBuffer(of[roles[1]]), C: driver.HostBuffer(of[roles[2]]),
		Workspace: driver.HostBuffer(r.t.Workspace[len(r.matrices)+len(r.copyY):]), Alpha: 1,
	}
	if r.Pass == conv.BackwardWeights && !first {
		args.Beta = 1
	}
	if r.slab.Cells() < r.cells() {
		return r.shortProduct.Run(stream, args)
	}
	return r.fullProduct.Run(stream, args)
}

// slabOfY returns y from the slab's first element.
func (r *round[T]) slabOfY() []T {
	return r.y[r.slab.Image*r.K*r.Out.Volume()+grid.IndexOf(r.slab.Origin, r.Out):]
}

// moveY fills the copy of y. Forward, it empties the copy if there is one, and applies the epilogue.
func (r *round[T]) moveY() error { return work.Each(r.t.Limit, r.K, r.copying, channelOfY[T]{*r}) }

type channelOfY[T conv.Float] struct{ round[T] }

func (r channelOfY[T]) Do(channel int) {
	y, run := r.slabOfY()[channel*r.Out.Volume():], r.slab.Extent.Volume()
	if !r.copiesY() {
		r.t.Finish(r.k, y[:run], channel)
		return
	}
	copied := r.copyY[channel*r.pitchY():][:r.slab.Cells()]
	rows := simd.Rows[T]{Dst: copied, Src: y, DstStride: run, SrcStride: r.K * run, Count: r.slab.Images, Width: run}
	if r.Pass == conv.Forward {
		r.t.Finish(r.k, copied, channel)
		rows = reversed(rows)
	}
	r.k.Copy(rows)
}

func reversed[T conv.Float](r simd.Rows[T]) simd.Rows[T] {
	r.Dst, r.Src, r.DstStride, r.SrcStride = r.Src, r.Dst, r.SrcStride, r.DstStride
	return r
}

package simd

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
)

// kernelTest calls a kernel that writes dst, with sizes that it draws.
type kernelTest[T conv.Float] func(k *Kernels[T], rng *rand.Rand, dst, src []T)

const arrayLen = 1 << 13

// againstTwin checks that assembly and twin leave all of an array alike, written or not.
func againstTwin[T conv.Float](t *testing.T, k *Kernels[T], rounds int, call kernelTest[T]) {
	tolerance := 500 * map[int]float64{4: 0x1p-23, 8: 0x1p-52}[sizeOf[T]()]
	src, before := conv.SeededSlice[T](1, arrayLen), conv.SeededSlice[T](2, arrayLen)
	for round := range uint64(rounds) {
		got, want := slices.Clone(before), slices.Clone(before)
		call(k, rand.New(rand.NewPCG(round, 0)), got, src)
		call(k.Twin(), rand.New(rand.NewPCG(round, 0)), want, src)
		if slices.Equal(want, before) {
			t.Fatalf("round %d wrote nothing", round)
		}
		for i := range got {
			if got[i] != want[i] && !(math.Abs(float64(got[i]-want[i])) <= tolerance) {
				t.Fatalf("round %d: element %d is %v, and %v from the twin", round, i, got[i], want[i])
			}
		}
	}
}

func TestAssemblyMatchesTwins(t *testing.T) {
	for _, isa := range assembled() {
		t.Run(isa.Name+"/float32", func(t *testing.T) { testKernels(t, isa.Float32) })
		t.Run(isa.Name+"/float64", func(t *testing.T) { testKernels(t, isa.Float64) })
	}
}

func testKernels[T conv.Float](t *testing.T, k *Kernels[T]) {
	t.Run("tiles", func(t *testing.T) {
		for shape := range maxTileSide * maxTileSide {
			againstTwin(t, k, 16, contraction[T](1+shape/maxTileSide, 1+shape%maxTileSide, 9))
		}
	})
	t.Run("contraction", func(t *testing.T) { againstTwin(t, k, 16, contraction[T](29, 13, 2*MaxDepth)) })
	t.Run("transpose", func(t *testing.T) { againstTwin(t, k, 100, transposition[T]) })
	t.Run("rows", func(t *testing.T) { againstTwin(t, k, 300, rowKernel[T]) })
	t.Run("greatest", func(t *testing.T) {
		againstTwin(t, k, 100, func(k *Kernels[T], rng *rand.Rand, dst, src []T) {
			k.Greatest(dst[1:][:1+rng.IntN(70)], src, 1+rng.IntN(14), rng.IntN(90))
		})
	})
	t.Run("greatest along", func(t *testing.T) {
		againstTwin(t, k, 100, func(k *Kernels[T], rng *rand.Rand, dst, src []T) {
			// The lanes may differ where the last vector overlaps, but not the first word of their greatest.
			folded := make([]T, 14*k.Lanes)
			k.GreatestAlong(folded, src, 14, rng.IntN(90), 1+rng.IntN(70))
			for row := range 14 {
				greatest := float64(slices.Max(folded[row*k.Lanes:][:k.Lanes]))
				dst[row] = T(math.Float64frombits(math.Float64bits(greatest) &^ math.MaxUint32))
			}
		})
	})
	t.Run("vectors", func(t *testing.T) {
		againstTwin(t, k, 100, func(k *Kernels[T], rng *rand.Rand, dst, src []T) {
			v := Vectors[T]{
				Dst: dst[1:], Src: src, Lines: 1 + rng.IntN(4), Points: 1 + rng.IntN(9), Width: k.Lanes - rng.IntN(2),
				DstLine: 200, DstPoint: k.Lanes + rng.IntN(4), SrcLine: rng.IntN(90), SrcPoint: rng.IntN(90),
			}
			if rng.IntN(2) == 0 {
				k.MoveVectors(v)
			} else {
				k.ActivateVectors(v, src[5:], 0.25)
			}
		})
	})
	t.Run("transforms", func(t *testing.T) {
		for id := range matrices {
			againstTwin(t, k, 2, func(k *Kernels[T], rng *rand.Rand, dst, src []T) {
				g, run := Grid{1 + rng.IntN(3), 1 + rng.IntN(3), 1 + rng.IntN(2)}, 2*k.Lanes
				k.Transform(id).Apply(g, dst[1:], Strides{3 * run, run, 10 * run}, src, Strides{7, 50, 301})
			})
		}
	})
}

func contraction[T conv.Float](rows, columns, maxDepth int) kernelTest[T] {
	return func(k *Kernels[T], rng *rand.Rand, dst, src []T) {
		table := func(n int, second func(i int) int) (pairs []Pair) {
			for i := range n {
				pairs = append(pairs, Pair{rng.IntN(1000), second(i)})
			}
			return pairs
		}
		var later Lookahead
		Expect(&later, src, 5, 40, 100)
		later.Within(1 + rng.IntN(1000))
		c := &Contraction[T]{
			Later: &later,
			A:     src, B: src[3000:], C: dst[1:], Next: src[:rng.IntN(2)*500],
			Rows:    table(rows, func(i int) int { return i * (columns*k.Lanes + 3) }),
			Columns: table(columns, func(j int) int { return (columns - 1 - j) * k.Lanes }),
			Steps:   table(1+rng.IntN(maxDepth), func(int) int { return rng.IntN(1000) }),
			Mode:    Mode(rng.IntN(int(modes))), Add: rng.IntN(2) == 0, ByRows: rng.IntN(2) == 0,
		}
		if c.Mode == Sliding {
			c.Run = 1 + rng.IntN(17)
			c.Steps = c.Steps[:conv.CeilDiv(len(c.Steps), conv.CeilDiv(c.Run, 2))]
		} else if c.Mode != Lanewise && rng.IntN(2) == 0 {
			c.Bias = src[77:]
		}
		if c.Mode != Sliding && c.Mode != Lanewise && rng.IntN(2) == 0 {
			c.Activation.Bounds = &[2]T{-1, 2}
		}
		if c.Mode != Sliding && c.Mode != Lanewise && rng.IntN(2) == 0 {
			c.Activation.Slope = new(T(0.25))
		}
		if c.Mode == Sliding || c.Mode == Channelwise {
			for j := range c.Columns {
				c.Columns[j][0] = 5 + j*k.Lanes
			}
		}
		k.Contract(c)
	}
}

func transposition[T conv.Float](k *Kernels[T], rng *rand.Rand, dst, src []T) {
	dstRows, srcRows := rng.Perm(1+rng.IntN(60)), rng.Perm(1+rng.IntN(60))
	for j := range dstRows {
		dstRows[j] *= 67
	}
	k.Transpose(dst, dstRows, src, srcRows)
}

func rowKernel[T conv.Float](k *Kernels[T], rng *rand.Rand, dst, src []T) {
	r := Rows[T]{
		Dst: dst[1:], Src: src[:650], DstStride: 71, SrcStride: 150, Count: 1 + rng.IntN(4), Width: 1 + rng.IntN(66),
	}
	switch choice := rng.IntN(7); choice {
	case 0, 1, 2:
		k.Gather(r, 1+choice)
	case 3, 4:
		k.Blend(r, 1.5, T(choice-3)/4)
	case 5:
		k.Deal(r, 230)
	default:
		k.Activate(r, 0.25, 0.5)
	}
}

func TestActivateKeepsSignsAndNaN(t *testing.T) {
	for _, isa := range Available() {
		v := []float32{-2, 3, float32(math.NaN()), 0}
		isa.Float32.Activate(Rows[float32]{Dst: v, Src: v, Count: 1, Width: len(v)}, 0, 0)
		if got := fmt.Sprint(v); got != "[-0 3 NaN 0]" {
			t.Errorf("%s: ReLU gives %s", isa.Name, got)
		}
	}
}

// BenchmarkContract runs the micro-kernel from the first-level cache, on one core.
func BenchmarkContract(b *testing.B) {
	const rows, depth = 24, 96
	for _, isa := range Available() {
		b.Run(isa.Name, func(b *testing.B) {
			k := isa.Float32
			width := k.Panel * k.Lanes
			c := Contraction[float32]{
				Mode: Burst, A: make([]float32, rows*depth), B: make([]float32, depth*width),
				C: make([]float32, rows*width),
			}
			for i := range rows {
				c.Rows = append(c.Rows, Pair{i * depth, i * width})
			}
			for j := range k.Panel {
				c.Columns = append(c.Columns, Pair{j * depth * k.Lanes, j * k.Lanes})
			}
			for s := 0; s < depth; s += k.Terms(Burst) {
				c.Steps = append(c.Steps, Pair{s, s * k.Lanes})
			}
			for b.Loop() {
				k.Contract(&c)
			}
			b.ReportMetric(float64(2*rows*depth*width*b.N)/float64(b.Elapsed()), "GFLOP/s")
		})
	}
}

// The kernel's walk over a region is followed turn by turn, and must end where spend says.
func TestSpendingFollowsTheKernel(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	for range 1000 {
		r := region{start: 1 << 20, bytes: 1 + rng.IntN(600), count: 2 + rng.IntN(60), stride: 1000}
		r.done = rng.IntN(r.bytes)
		before, turnsPerTile := r, 1+rng.IntN(128)
		tiles, pace := r.spend(r.count, 1+rng.IntN(8), turnsPerTile, 1+rng.IntN(128))
		row, done := 0, before.done
		for range tiles * turnsPerTile {
			if done += pace; done >= r.bytes {
				row, done = row+1, 0
			}
		}
		if r.count > 0 && (row != before.count-r.count || done != r.done) {
			t.Fatalf("%+v became %+v, but the kernel stops at byte %d of row %d", before, r, done, row)
		}
	}
}

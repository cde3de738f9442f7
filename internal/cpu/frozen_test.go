package cpu

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/cpu/indirect"
	"github.com/findconv/findconv/internal/cpu/simd"
	"github.com/findconv/findconv/internal/driver"
)

// A last vector that is not full must touch no other group's channels, and no other thread's.
func TestFrozenLayersOfAnyWidthAreRight(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(16))
	rng := rand.New(rand.NewPCG(3, 4))
	between := func(least, most int) int { return least + rng.IntN(most-least+1) }
	for range 150 {
		groups, sources, results, taps := between(1, 3), between(1, 40), between(1, 300), between(1, 3)
		l := conv.Layer{
			X: ints{1, groups * sources, between(3, 5), between(3, 5)}, W: ints{groups * results, sources, taps, taps},
			Pad: ints{0, between(0, taps)}, Stride: ints{1, between(1, 2)}, Groups: groups, ChannelsLast: true,
		}
		l.Bias, l.Rectify = rng.IntN(2) == 0, rng.IntN(2) == 0
		if rng.IntN(3) == 0 {
			l.W[0], l.W[1], l.Pad, l.Transposed = groups*sources, results, nil, true
		}
		p := must(l.Problem(conv.Forward))
		data := conv.SeededTensors[float32](p)
		want := conv.Reference(p, data)
		for _, isa := range simd.Available() {
			s, stream := indirect.Solvers(isa)[0], must(Limited(ints{1, 3, 16}[rng.IntN(3)]).Stream())
			plan := must(s.Prepare(p, ""))
			got := execute(t, p, data, s.Workspace(p, ""), func(args driver.Args) error { return plan.Run(stream, args) })
			if e := conv.RelativeError(got, want); e > p.Tolerance() {
				t.Errorf("with %s on %v: relative error %.3g", isa.Name, p, e)
			}
		}
	}
}

func TestAFrozenLayerHasTheSameBitsOnAnyThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(16))
	for _, l := range []conv.Layer{
		{X: ints{1, 72, 14, 13}, W: ints{136, 72, 3, 3}, Pad: ints{1, 1}, Groups: 1},
		{X: ints{2, 48, 19, 22}, W: ints{64, 24, 3, 3}, Pad: ints{2, 2}, Dilation: ints{2, 2}, Groups: 2},
		{X: ints{1, 320, 7, 7}, W: ints{300, 320, 1, 1}, Groups: 1},
		{X: ints{1, 200, 9, 9}, W: ints{200, 1, 5, 5}, Pad: ints{2, 2}, Groups: 200},
	} {
		l.ChannelsLast, l.Bias = true, true
		p := must(l.Problem(conv.Forward))
		data := conv.SeededTensors[float32](p)
		for _, s := range Open().Solvers() {
			if s.Info().Naive || !s.Applies(p) {
				continue
			}
			params := s.Params(p)[0]
			plan := must(s.Prepare(p, params))
			packed := zeros(plan.(driver.Packer).PackedBytes())[0]
			if err := plan.(driver.Packer).Pack(nil, driver.HostBuffer(data.W), packed); err != nil {
				t.Fatal(err)
			}
			on := func(threads int) []byte {
				return driver.Bytes(execute(t, p, data, s.Workspace(p, params), func(args driver.Args) error {
					args.Packed = packed
					return plan.Run(must(Limited(threads).Stream()), args)
				}))
			}
			if want := on(1); !slices.Equal(on(3), want) || !slices.Equal(on(16), want) {
				t.Errorf("%s on %v depends on the threads", s.Info().Name, p)
			}
		}
	}
}

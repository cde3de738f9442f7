package cpu

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
)

// withPackedFilter returns a plan's arguments, with and without its filter packed.
func withPackedFilter(tb testing.TB, s driver.Solver, p conv.Problem) (plan driver.Plan, plain, packed driver.Args) {
	params := s.Params(p)[0]
	plan = must(s.Prepare(p, params))
	plain = argsFor(p, conv.SeededTensors[float32](p), s.Workspace(p, params))
	packed = plain
	packer := plan.(driver.Packer)
	packed.Packed = must(Open().Alloc(packer.PackedBytes()))
	tb.Cleanup(func() { Open().Free(packed.Packed) })
	if err := packer.Pack(nil, packed.W, packed.Packed); err != nil {
		tb.Fatal(err)
	}
	return plan, plain, packed
}

// The conformance suite would pass a plan that ignored its packed filter.
func TestAPackedFilterIsWhatIsRead(t *testing.T) {
	packers := map[string]bool{}
	for _, l := range []conv.Layer{
		{X: ints{4, 32, 20, 20}, W: ints{32, 16, 3, 3}, Pad: ints{1, 1}, Groups: 2},
		{X: ints{2, 20, 5, 5}, W: ints{24, 10, 1, 1}, Groups: 2},
		{X: ints{2, 20, 1, 1}, W: ints{24, 10, 1, 1}, Groups: 2},
	} {
		for _, pass := range []conv.Pass{conv.Forward, conv.BackwardData} {
			p := must(l.Problem(pass))
			for _, s := range Open().Solvers() {
				if s.Info().Naive || !s.Applies(p) {
					continue
				}
				plan, _, args := withPackedFilter(t, s, p)
				if args.Packed.Size() == 0 {
					continue
				}
				packers[s.Info().Name] = true
				clear(driver.Elements[byte](args.Packed))
				err, result := plan.Run(nil, args), driver.Elements[float32](*args.Of(pass.Result()))
				if err != nil || slices.Max(result) != 0 {
					t.Errorf("%s on %v: zeros give %v, %v", s.Info().Name, p, slices.Max(result), err)
				}
				args.Packed = args.Packed.Slice(0, args.Packed.Size()-4)
				if plan.Run(nil, args) == nil || plan.(driver.Packer).Pack(nil, args.W, args.Packed) == nil {
					t.Errorf("%s on %v accepts a short packed filter", s.Info().Name, p)
				}
			}
		}
	}
	for _, name := range []string{"cpu-implicit-gemm", "cpu-depthwise", "cpu-pointwise", "cpu-winograd"} {
		if !packers[name] {
			t.Errorf("%s packs no filter", name)
		}
	}
}

// BenchmarkPacked times ResNet's 3×3 layers at batch 1, with a packed filter and without one in turns.
func BenchmarkPacked(b *testing.B) {
	for channels, size := 64, 56; size >= 7; channels, size = 2*channels, size/2 {
		l := conv.Layer{X: ints{1, channels, size, size}, W: ints{channels, channels, 3, 3}, Pad: ints{1, 1}, Groups: 1}
		p := must(l.Problem(conv.Forward))
		for _, s := range Open().Solvers() {
			if s.Info().Naive || !s.Applies(p) {
				continue
			}
			b.Run(fmt.Sprintf("%dx%dx%d/%s", channels, size, size, s.Info().Name), func(b *testing.B) {
				plan, plain, packed := withPackedFilter(b, s, p)
				best := [2]time.Duration{time.Hour, time.Hour}
				for b.Loop() {
					for i, args := range [2]driver.Args{plain, packed} {
						best[i] = min(best[i], must(stream{}.Time(func() error { return plan.Run(nil, args) })))
					}
				}
				b.ReportMetric(float64(best[0]), "plain-ns/op")
				b.ReportMetric(float64(best[1]), "ns/op")
				b.ReportMetric(float64(packed.Packed.Size())/(1<<20), "packed-MiB")
			})
		}
	}
}

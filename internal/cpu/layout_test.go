package cpu

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
)

func TestPlansThatNameOneLayoutPackAlike(t *testing.T) {
	rng, stream := rand.New(rand.NewPCG(5, 5)), must(Open().Stream())
	pick := func(from ...int) int { return from[rng.IntN(len(from))] }
	pair := func(from ...int) []int { return ints{pick(from...), pick(from...)} }
	seen, repeats := map[string][]byte{}, map[string]int{}
	for range 400 {
		l := conv.Layer{
			X: append(ints{pick(1, 3), 24}, pair(1, 2, 7, 12, 30)...), W: append(ints{24, 24}, pair(1, 3)...),
			Groups: pick(1, 1, 24), Pad: pair(0, 1, 2), Stride: pair(1, 1, 1, 2), Dilation: pair(1, 1, 2),
			Transposed: rng.IntN(3) == 0, ChannelsLast: rng.IntN(4) > 0,
		}
		l.W[1] /= l.Groups
		p, err := l.Problem(conv.Forward)
		for _, s := range Open().Solvers() {
			if err != nil || !s.Applies(p) {
				continue
			}
			settings := s.Params(p)
			plan := must(s.Prepare(p, settings[rng.IntN(len(settings))]))
			namer, ok := plan.(driver.LayoutNamer)
			if !ok || namer.Layout() == "" || plan.(driver.Packer).PackedBytes() == 0 {
				continue
			}
			packed := zeros(plan.(driver.Packer).PackedBytes())[0]
			w := driver.HostBuffer(conv.SeededSlice[float32](1, p.Len(conv.W)))
			if err := plan.(driver.Packer).Pack(stream, w, packed); err != nil {
				t.Fatal(err)
			}
			if earlier, ok := seen[namer.Layout()]; ok {
				repeats[s.Info().Name]++
				if !bytes.Equal(earlier, driver.Elements[byte](packed)) {
					t.Fatalf("%s on %v packs %q in another way than before", s.Info().Name, p, namer.Layout())
				}
			}
			seen[namer.Layout()] = driver.Elements[byte](packed)
		}
	}
	if repeats["cpu-indirect"] < 20 || repeats["cpu-winograd"] < 20 {
		t.Errorf("too few layouts were met twice: %v", repeats)
	}
}

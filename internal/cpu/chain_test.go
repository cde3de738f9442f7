package cpu

import (
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/findconv/findconv/internal/conv"
	"github.com/findconv/findconv/internal/driver"
)

// randomChain returns layers that each read the one before, or nil if one of them has no output.
func randomChain(rng *rand.Rand) (problems []conv.Problem) {
	between := func(least, most int) int { return least + rng.IntN(most-least+1) }
	pair := func(least, most int) []int { return ints{between(least, most), between(least, most)} }
	x := ints{between(1, 3), between(1, 40), between(1, 70), between(1, 30)}
	for range between(2, driver.MaxLinks) {
		l := conv.Layer{X: x, W: ints{between(1, 70), x[1], 1, 1}, Groups: 1, ChannelsLast: true}
		if rng.IntN(2) == 0 {
			l.Pad, l.PadEnd, l.Stride, l.Dilation = pair(0, 3), pair(0, 3), pair(1, 2), pair(1, 2)
			l.W, l.Groups = append(ints{x[1], 1}, pair(1, 3)...), x[1]
		}
		l.Bias, l.Rectify = rng.IntN(2) == 0, rng.IntN(2) == 0
		p, err := l.Problem(conv.Forward)
		if err != nil {
			return nil
		}
		problems, x = append(problems, p), ints{p.N, p.K, p.Out[1], p.Out[2]}
		if rng.IntN(8) == 0 { // a reshape between two layers
			x[2], x[3] = x[3], x[2]
		}
	}
	return problems
}

func TestAChainGivesTheBitsOfItsLinks(t *testing.T) {
	const chains = 300
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	solvers := Open().Solvers()
	solver := solvers[slices.IndexFunc(solvers, func(s driver.Solver) bool { return s.Info().Name == "cpu-indirect" })]
	rng, fused := rand.New(rand.NewPCG(7, 7)), 0
	for range chains {
		problems := randomChain(rng)
		if problems == nil || slices.ContainsFunc(problems, func(p conv.Problem) bool { return !solver.Applies(p) }) {
			continue
		}
		stream := must(Limited(ints{1, 1, 2, 3, 8}[rng.IntN(5)]).Stream())
		var links []driver.Link
		for i, p := range problems {
			plan := must(solver.Prepare(p, ""))
			args := argsFor(p, conv.SeededTensors[float32](p), solver.Workspace(p, ""))
			args.Bias = driver.HostBuffer(conv.SeededSlice[float32](9, p.BiasLen()))
			if i > 0 {
				args.X = links[i-1].Args.Y
			}
			args.Packed = zeros(plan.(driver.Packer).PackedBytes())[0]
			if err := plan.(driver.Packer).Pack(stream, args.W, args.Packed); err != nil {
				t.Fatal(err)
			}
			workload{p.String(), func(s driver.Stream) error { return plan.Run(s, args) }}.repeat(t, stream, 1)
			links = append(links, driver.Link{Plan: plan, Args: args})
		}
		first, last := driver.Elements[float32](links[0].Args.Y), driver.Elements[float32](links[len(links)-1].Args.Y)
		want := slices.Clone(last)
		for _, l := range links {
			y := driver.Elements[float32](l.Args.Y)
			copy(y, slices.Repeat([]float32{float32(math.NaN())}, len(y)))
		}
		if err := links[0].Plan.(driver.Fusing).RunChain(stream, links); err != nil {
			t.Fatal(err)
		}
		if !slices.Equal(driver.Bytes(last), driver.Bytes(want)) {
			t.Fatalf("another result than one at a time, for %v", problems)
		}
		if math.IsNaN(float64(first[0])) {
			fused++
		}
	}
	if fused < chains/4 {
		t.Errorf("only %d of %d chains left their first result unwritten", fused, chains)
	}
}

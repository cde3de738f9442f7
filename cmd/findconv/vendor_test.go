package main

import (
	"strings"
	"testing"

	"github.com/findconv/findconv/internal/testkit/gputest"
)

func TestStandingComparesWithTheVendorsBest(t *testing.T) {
	chosen := func(ms float64) result { return result{Solver: "ours", Source: "search", MS: ms} }
	vendor := func(name string, ms float64) result {
		return result{Name: name, Pass: "forward", Solver: "theirs", MS: ms, vendor: true}
	}
	var s standing
	for _, results := range [][]result{
		{chosen(1), vendor("ahead", 9), vendor("ahead", 8), {Solver: "another", MS: 0.5}},
		{chosen(4), vendor("behind", 2)},
		{chosen(1)},
		{{Solver: "not chosen", MS: 9}, vendor("the chosen one failed", 1)},
		nil,
	} {
		s.add(measurement{results: results})
	}
	var text strings.Builder
	if err := s.print(&text); err != nil {
		t.Fatal(err)
	}
	wantText(t, text.String(), "best of theirs (passes: 2): geometric mean 2.00x, worst 0.50x (behind forward)")
}

func TestBenchTimesEachOfTheVendorsAlgorithms(t *testing.T) {
	t.Parallel()
	s, _ := onDouble(t, gputest.Options{MIOpen: true})
	s = s.given(smallForward).with("FINDCONV_ONLY_SOLVER=gpu-naive;gpu-miopen")
	args := strings.Fields("bench --all --find-mode HYBRID --device rocm -")
	stdout, stderr := s.run(exitOK, args...)
	wantMatches(t, stdout, `gpu-miopen +gemm solution=91 `, `gpu-miopen +direct solution=85 `, `gpu-naive `,
		`^Speed against the best of gpu-miopen \(passes: 1\)`)
	wantCount(t, stdout, "solution=", 2)
	wantText(t, stderr, "leaving out gpu-miopen igemm solution=64: a NaN reached")

	stdout, _ = s.run(exitOK, "devices")
	wantMatches(t, stdout, `^MIOpen +3.5.1 +/`)

	off := s.with("FINDCONV_VENDOR_SOLVERS=0")
	timed, _ := off.run(exitOK, args...)
	listed, _ := off.run(exitOK, "devices")
	wantCount(t, timed, "gpu-miopen", 0)
	wantCount(t, listed, "\nMIOpen", 0)
}

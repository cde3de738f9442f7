package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// row is a layer forward or in training. Times are median milliseconds.
type row struct {
	layer, solvers                 string
	training                       bool
	gflop, peakRate                float64
	ours, fast, peer, channelsLast float64
}

func (r row) name() string {
	if r.training {
		return r.layer + ", training"
	}
	return r.layer + ", forward"
}

func (r row) speedUp() float64     { return r.peer / r.ours }
func (r row) shareOfPeak() float64 { return 1e3 * r.gflop / r.ours / r.peakRate }

func printHeading() {
	headings := []string{"Layer", "Ours, ms", "PyTorch, ms", "Speed-up"}
	if !*brief {
		headings = append(headings, "Channels-last, ms", "FAST, ms")
	}
	printCells(append(headings, "Of FMA peak", "Solvers")...)
	fmt.Printf("|---|%s---|\n", strings.Repeat("--:|", len(headings)))
}

func (r row) print() {
	number := func(v float64) string { return fmt.Sprintf("%.2f", v) }
	cells := []string{r.name(), number(r.ours), number(r.peer), number(r.speedUp()) + "×"}
	if !*brief {
		cells = append(cells, number(r.channelsLast), number(r.fast))
	}
	printCells(append(cells, fmt.Sprintf("%.0f%%", 100*r.shareOfPeak()), r.solvers)...)
}

func printCells(cells ...string) { fmt.Printf("| %s |\n", strings.Join(cells, " | ")) }

func printSummary(rows []row) {
	column := func(value func(row) float64) (s samples) {
		for _, r := range rows {
			s = append(s, value(r))
		}
		return s
	}
	speedUps := column(row.speedUp)
	worst := rows[slices.Index(speedUps, slices.Min(speedUps))]
	fmt.Printf("\nSpeed-up over %d rows: geometric mean %.2f×, median %.2f×, least %.2f× (%s).\n",
		len(rows), speedUps.geometricMean(), speedUps.median(), worst.speedUp(), worst.name())
	if !*brief {
		fmt.Printf("Over channels-last: %.2f×. FAST takes %.2f× the time of the search's pick.\n",
			column(func(r row) float64 { return r.channelsLast / r.ours }).geometricMean(),
			column(func(r row) float64 { return r.fast / r.ours }).geometricMean())
	}
	fmt.Printf("FMA peak: %.0f GFLOP/s, of which we reach %.0f%% (geometric mean).\n\n",
		column(func(r row) float64 { return r.peakRate }).median(), 100*column(row.shareOfPeak).geometricMean())
}

func (s samples) geometricMean() float64 {
	var logs float64
	for _, v := range s {
		logs += math.Log(v)
	}
	return math.Exp(logs / float64(len(s)))
}

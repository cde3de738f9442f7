package main

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/findconv/findconv/bench/internal/chart"
	"github.com/pkg/errors"
)

// summarize prints the mean of the ratios in measure's rows, apart for the held-out networks, and draws the chart.
func summarize(rows []strings.Builder) error {
	series := [2]string{"networks", "held-out networks"}
	var marks []chart.Mark
	var logs, counts [2]float64
	for i := range rows {
		cells := strings.Split(strings.Trim(rows[i].String(), "| \n"), " | ")
		ratio, err := strconv.ParseFloat(cells[max(len(cells)-2, 0)], 64)
		if err != nil {
			return errors.WithStack(err)
		}
		m := chart.Mark{Row: cells[0], SpeedUp: ratio}
		if slices.ContainsFunc(heldOut, func(n network) bool { return n.name == m.Row }) {
			m.Series = 1
		}
		marks = append(marks, m)
		logs[m.Series] += math.Log(ratio)
		counts[m.Series]++
	}
	for i, count := range counts {
		if count > 0 {
			fmt.Printf("\nGeometric mean over %g %s: %.2f×.\n", count, series[i], math.Exp(logs[i]/count))
		}
	}
	if *plotted == "" {
		return nil
	}
	title := fmt.Sprintf("findconv's speed over ONNX Runtime's\n%s, %d threads", *device, runtime.GOMAXPROCS(0))
	return chart.Write(*plotted, title, series, marks)
}

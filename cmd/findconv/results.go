package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/findconv/findconv/internal/driver"
	"github.com/findconv/findconv/internal/find"
)

// result is one solver's time for one job, and a line of bench --json.
type result struct {
	Name   string        `json:"name"`
	Pass   string        `json:"pass"`
	GFLOP  float64       `json:"gflop"`
	MS     float64       `json:"ms"`
	Solver string        `json:"solver"`
	Params driver.Params `json:"params"`
	Source string        `json:"source,omitempty"` // of the solver that was chosen
	Device string        `json:"device"`
	Scaled bool          `json:"scaled,omitempty"` // from the time of a part

	verified, vendor bool
}

func newResult(j job, device driver.Device, o find.Outcome, elapsed time.Duration) result {
	gflop := j.problem.FLOP() / 1e9
	if rounded := math.Round(gflop*1e4) / 1e4; rounded > 0 {
		gflop = rounded
	}
	return result{
		Name: j.name, Pass: j.pass.String(), GFLOP: gflop, MS: milliseconds(elapsed),
		Solver: o.Solver, Params: o.Params, Source: o.Source, Device: device.Info().Name,
	}
}

// speed is in GFLOP/s of the direct algorithm.
func (r result) speed() float64 {
	if r.MS == 0 {
		return 0
	}
	return r.GFLOP / r.MS * 1e3
}

func printResults(w io.Writer, results []result) error {
	if len(results) == 0 {
		return nil
	}
	t := newTable(w, "NAME", "PASS", "DEVICE", "SOLVER", "PARAMS", "SOURCE", "MS", "GFLOP/S")
	for _, r := range results {
		ms, speed, note := "-", "-", ""
		if r.MS > 0 {
			ms, speed = fmt.Sprintf("%.4f", r.MS), fmt.Sprintf("%.1f", r.speed())
		}
		if r.verified {
			note = "verified"
		}
		if r.Scaled {
			note = "scaled from a part"
		}
		t.row(r.Name, r.Pass, r.Device, r.Solver, cmp.Or(r.Params, "-"), cmp.Or(r.Source, "-"), ms, speed, note)
	}
	return t.Flush()
}

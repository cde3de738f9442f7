package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/findconv/findconv/internal/engine"
	"github.com/findconv/findconv/internal/onnx/file"
	"github.com/findconv/findconv/internal/onnx/serve"
	"github.com/spf13/cobra"
)

// layerTime is one step of a model's run, or the whole run, and a line of bench --json.
type layerTime struct {
	Name      string   `json:"name"`
	Operators []string `json:"operators,omitempty"`
	GFLOP     float64  `json:"gflop,omitempty"`
	MS        float64  `json:"ms"`
	Solver    string   `json:"solver,omitempty"`
	Device    string   `json:"device,omitempty"`
}

// profilesModel reports whether bench runs a whole model. The flags listed are about single convolutions.
func profilesModel(cmd *cobra.Command, path string) bool {
	single := []string{"all", "all-params", "only", "pass", "plot", "deterministic", "direct-sums"}
	return isModel(path) && !slices.ContainsFunc(single, cmd.Flags().Changed)
}

func (b *bench) profile(cmd *cobra.Command, path string) error {
	m, err := readModel(path, b.shapes)
	if err != nil {
		return err
	}
	if err := b.open(); err != nil {
		return err
	}
	session, err := m.session(serve.Config{Device: *b.deviceName, Mode: b.request.Mode}, *b.precision)
	if err != nil {
		return err
	}
	defer session.Close()
	if _, err := session.Compile(cmd.Context(), m.inputs); err != nil {
		return usageError(m.explain(err))
	}
	layers, err := b.timeLayers(cmd.Context(), session, m.inputs)
	if err != nil {
		return m.explain(err)
	}
	if !b.json {
		return printLayers(cmd.OutOrStdout(), layers)
	}
	for _, layer := range layers {
		if err := json.NewEncoder(cmd.OutOrStdout()).Encode(layer); err != nil {
			return err
		}
	}
	return nil
}

// timeLayers returns each step's median time, and then that of whole runs, which are timed without a profile.
func (b *bench) timeLayers(
	ctx context.Context, session *serve.Session, inputs map[string]*file.Tensor,
) ([]layerTime, error) {
	const leastRuns = 5
	if _, err := session.Run(ctx, inputs, nil); err != nil { // which finds the solvers
		return nil, err
	}
	var steps []serve.Step
	var totals []time.Duration
	times := map[int][]time.Duration{}
	for start := time.Now(); len(totals) < leastRuns || time.Since(start) < b.duration; {
		steps = nil
		if _, err := session.Run(ctx, inputs, &steps); err != nil {
			return nil, err
		}
		for i, step := range steps {
			times[i] = append(times[i], step.Time)
		}
		began := time.Now()
		if _, err := session.Run(ctx, inputs, nil); err != nil {
			return nil, err
		}
		totals = append(totals, time.Since(began))
	}
	var layers []layerTime
	total := layerTime{Name: "total", MS: milliseconds(median(totals))}
	for i, step := range steps {
		layers = append(layers, newLayerTime(step, median(times[i])))
		total.GFLOP += layers[i].GFLOP
	}
	return append(layers, total), nil
}

func newLayerTime(step serve.Step, elapsed time.Duration) layerTime {
	l := layerTime{Name: layerName(step), MS: milliseconds(elapsed), Solver: step.Solver, Device: step.Device}
	for _, n := range step.Nodes {
		if !slices.Contains(l.Operators, n.Op) {
			l.Operators = append(l.Operators, n.Op)
		}
	}
	switch work := step.Work.(type) {
	case engine.Convolution:
		l.GFLOP = work.Problem.FLOP() / 1e9
	case engine.Product:
		l.GFLOP = work.Geometry.FLOP() / 1e9
	}
	return l
}

func printLayers(w io.Writer, layers []layerTime) error {
	t := newTable(w, "LAYER", "OPERATORS", "DEVICE", "SOLVER", "MS", "GFLOP/S")
	for _, l := range layers {
		speed := "-"
		if l.GFLOP > 0 && l.MS > 0 {
			speed = fmt.Sprintf("%.1f", l.GFLOP/l.MS*1e3)
		}
		t.row(l.Name, cmp.Or(strings.Join(l.Operators, " "), "-"), cmp.Or(l.Device, "-"),
			cmp.Or(l.Solver, "-"), fmt.Sprintf("%.4f", l.MS), speed)
	}
	return t.Flush()
}

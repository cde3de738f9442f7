package main

import (
	"image/color"
	"maps"
	"slices"

	"github.com/pkg/errors"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg/draw"
)

// writePlot draws the losses so far, in the format that the path's extension names.
func writePlot(path string, h history) error {
	if len(h.Validation) == 0 {
		return nil // the first plot follows the first epoch
	}
	point := func(step int, loss float32) plotter.XY {
		return plotter.XY{X: float64(step), Y: max(float64(loss), 1e-9)} // a logarithmic axis has no 0
	}
	var training, validation plotter.XYs
	for i, loss := range h.Training {
		training = append(training, point(i+1, loss))
	}
	for _, step := range slices.Sorted(maps.Keys(h.Validation)) {
		validation = append(validation, point(step, h.Validation[step]))
	}

	p := plot.New()
	p.X.Label.Text, p.Y.Label.Text, p.Legend.Top = "step", "cross entropy", true
	p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.LogTicks{Prec: -1}
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = color.Gray{Y: 225}, color.Gray{Y: 225}
	p.Add(grid)
	if err := plotutil.AddLines(p, "training", training); err != nil {
		return errors.WithStack(err)
	}
	marks, err := plotter.NewScatter(validation)
	if err != nil {
		return errors.WithStack(err)
	}
	marks.Shape, marks.Radius = draw.CircleGlyph{}, 3
	p.Add(marks)
	p.Legend.Add("validation", marks)
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0, p.X.Max*1.02, p.Y.Min/1.5, p.Y.Max*1.5
	return errors.Wrapf(p.Save(480, 300, path), "plotting to %s", path)
}

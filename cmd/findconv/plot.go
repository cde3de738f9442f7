package main

import (
	"bytes"
	"fmt"
	"image/color"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/findconv/findconv/internal/driver"
	"github.com/pkg/errors"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

const (
	plotWidth     = 900
	plotRowHeight = 16
	legendWidth   = 170
	maxLabelRunes = 60
)

// checkPlotPath refuses a path before the timing, and not after it.
func checkPlotPath(path string) error {
	if path == "" {
		return nil
	}
	if !strings.EqualFold(filepath.Ext(path), ".svg") {
		return errors.Errorf("--plot is %q: want a name that ends in .svg", path)
	}
	_, err := os.Stat(filepath.Dir(path))
	return errors.Wrap(err, "--plot")
}

// writePlot draws a row for each job, with a mark at each solver's speed.
func writePlot(path string, device driver.DeviceInfo, results []result) error {
	var rows, solvers []string
	marks := map[string]plotter.XYs{}
	for i, r := range results {
		if i == 0 || r.Source != "" {
			rows = append(rows, fmt.Sprintf("%.*s  %s", maxLabelRunes, plain(r.Name), r.Pass))
		}
		if marks[r.Solver] == nil {
			solvers = append(solvers, r.Solver)
		}
		marks[r.Solver] = append(marks[r.Solver], plotter.XY{X: r.speed(), Y: -float64(len(rows))})
	}
	slices.Sort(solvers)

	p, legend := newPlot(device, rows), plot.NewLegend()
	legend.Top, legend.Left, legend.XOffs, legend.YOffs = true, true, 10, -2*plotRowHeight
	legend.TextStyle.Font, legend.Padding = p.Y.Tick.Label.Font, 5
	for i, solver := range solvers {
		scatter, err := plotter.NewScatter(marks[solver])
		if err != nil {
			return errors.WithStack(err)
		}
		shapes := []draw.GlyphDrawer{draw.CircleGlyph{}, draw.BoxGlyph{}, draw.PyramidGlyph{}}
		scatter.GlyphStyle = draw.GlyphStyle{
			Color: plotutil.DarkColors[i%len(plotutil.DarkColors)], Radius: 4, Shape: shapes[i%len(shapes)],
		}
		p.Add(scatter)
		legend.Add(solver, scatter)
	}
	p.X.Max *= 1.03

	svg := vgsvg.New(plotWidth, vg.Length(plotRowHeight*(max(len(rows), len(solvers))+5)))
	canvas := draw.New(svg)
	canvas.SetColor(p.BackgroundColor)
	canvas.Fill(canvas.Path())
	p.Draw(draw.Crop(canvas, 10, -legendWidth, 5, -5))
	legend.Draw(draw.Crop(canvas, plotWidth-legendWidth, 0, 0, 0))
	var file bytes.Buffer
	if _, err := svg.WriteTo(&file); err != nil {
		return errors.WithStack(err)
	}
	// The library names one font, which few machines have. Arial has its metrics.
	const font = `style="font-family:Liberation Sans`
	data := bytes.ReplaceAll(file.Bytes(), []byte(font), []byte(font+",Arial,sans-serif"))
	return errors.WithStack(os.WriteFile(path, data, 0o666))
}

func newPlot(device driver.DeviceInfo, rows []string) *plot.Plot {
	p := plot.New()
	p.Title.Text = fmt.Sprintf("%s (%s)", device.Model, device.Target)
	p.X.Label.Text = "GFLOP/s of the direct algorithm"
	styles := []*draw.TextStyle{&p.Title.TextStyle, &p.X.Label.TextStyle, &p.X.Tick.Label, &p.Y.Tick.Label}
	for _, style := range styles {
		style.Font.Variant = "Sans"
	}
	ticks := make(plot.ConstantTicks, len(rows))
	for i, row := range rows {
		ticks[i] = plot.Tick{Value: -float64(i + 1), Label: row}
	}
	p.Y.Tick.Marker, p.Y.Tick.Length, p.Y.Width, p.Y.Padding = ticks, 0, 0, 25
	p.X.Min, p.Y.Min, p.Y.Max = 0, -float64(len(rows))-0.5, -0.5
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = color.Gray{Y: 225}, color.Gray{Y: 225}
	p.Add(grid)
	return p
}

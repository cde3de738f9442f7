// Package chart draws the benchmarks' speed-ups.
package chart

import (
	"fmt"
	"image/color"
	"slices"

	"github.com/pkg/errors"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Mark is the speed-up of a row of the chart, in one of its two series.
type Mark struct {
	Row     string
	Series  int
	SpeedUp float64
}

// Write draws marks on a logarithmic axis, in the format that the path's extension names.
func Write(path, title string, series [2]string, all []Mark) error {
	const width, rowHeight = 620, 15
	p := plot.New()
	p.Title.Text, p.X.Label.Text = title, "speed-up"
	for _, style := range []*draw.TextStyle{
		&p.Title.TextStyle, &p.X.Label.TextStyle, &p.X.Tick.Label, &p.Y.Tick.Label, &p.Legend.TextStyle,
	} {
		style.Font.Variant = "Sans"
	}
	var names plot.ConstantTicks
	var marks [2]plotter.XYs
	for _, m := range all {
		row := slices.IndexFunc(names, func(t plot.Tick) bool { return t.Label == m.Row })
		if row < 0 {
			row, names = len(names), append(names, plot.Tick{Value: -float64(len(names)), Label: m.Row})
		}
		marks[m.Series] = append(marks[m.Series], plotter.XY{X: m.SpeedUp, Y: -float64(row)})
	}
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = color.Gray{Y: 230}, color.Gray{Y: 230}
	level, err := plotter.NewLine(plotter.XYs{{X: 1, Y: 0.6}, {X: 1, Y: 0.4 - float64(len(names))}})
	if err != nil {
		return errors.WithStack(err)
	}
	p.Add(grid, level)
	styles := []draw.GlyphStyle{
		{Color: color.RGBA{0, 114, 178, 255}, Radius: 4, Shape: draw.CircleGlyph{}},
		{Color: color.RGBA{213, 94, 0, 255}, Radius: 4, Shape: draw.PyramidGlyph{}},
	}
	for i, name := range series {
		scatter, err := plotter.NewScatter(marks[i])
		if err != nil {
			return errors.WithStack(err)
		}
		scatter.GlyphStyle = styles[i]
		p.Add(scatter)
		p.Legend.Add(name, scatter)
	}
	var doublings plot.ConstantTicks
	for v := 0.5; v < 2*p.X.Max; v *= 2 {
		doublings = append(doublings, plot.Tick{Value: v, Label: fmt.Sprintf("%g×", v)})
	}
	p.X.Scale, p.X.Tick.Marker, p.Y.Tick.Marker, p.Legend.Top = plot.LogScale{}, doublings, names, true
	p.X.Min, p.X.Max = p.X.Min/1.2, p.X.Max*1.2
	return errors.WithStack(p.Save(width, vg.Length(rowHeight*(len(names)+5)), path))
}

package report

import (
	"cmp"
	"errors"
	"fmt"
	"image/color"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Boxes plots the spread of each series, such as its results over seeds, into a .png or
// .svg file. A box spans the quartiles and marks the median, whiskers reach the extremes,
// and each value is a dot. quantity names the horizontal axis.
func Boxes(path, title, quantity string, series ...Series) error {
	if len(series) == 0 {
		return errors.New("report: a box plot needs a series")
	}
	p := newPlot(title, quantity, "")
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{0xdd}, nil
	p.Add(grid)
	var names plot.ConstantTicks
	for i, s := range series {
		y := -float64(i) // the first is on top
		if err := addBox(p, s.Values, y); err != nil {
			return fmt.Errorf("report: the series %q: %w", s.Name, err)
		}
		names = append(names, plot.Tick{Value: y, Label: label(s.Name) + " "})
	}
	room := cmp.Or((p.X.Max-p.X.Min)/20, 1)
	p.X.Min, p.X.Max = p.X.Min-room, p.X.Max+room
	p.Y.Min, p.Y.Max = 0.5-float64(len(series)), 0.5
	p.X.Tick.Marker, p.Y.Tick.Marker = roundTicks(-6), names
	return save(path, p, 7*vg.Inch, 100+40*vg.Length(len(series)))
}

func addBox(p *plot.Plot, values []float64, y float64) error {
	if len(values) == 0 {
		return errors.New("it has no values")
	}
	sorted := slices.Sorted(slices.Values(values))
	box, err := plotter.NewBoxPlot(24, y, plotter.Values(sorted))
	if err != nil {
		return err
	}
	// The plotter's own quartiles are lopsided for an odd count.
	box.Quartile1, box.Quartile3 = quantile(sorted, 0.25), quantile(sorted, 0.75)
	box.AdjLow, box.AdjHigh, box.Outside = box.Min, box.Max, nil
	box.Horizontal, box.FillColor, box.WhiskerStyle.Dashes = true, color.Gray{0xf0}, nil
	box.MedianStyle = draw.LineStyle{Color: orange, Width: 2}

	xys := make(plotter.XYs, len(sorted))
	for i, v := range sorted {
		xys[i] = plotter.XY{X: v, Y: y + []float64{0, 0.13, -0.13}[i%3]} // so that ties show
	}
	dots := &plotter.Scatter{XYs: xys, GlyphStyle: draw.GlyphStyle{Color: blue, Radius: 2, Shape: draw.CircleGlyph{}}}
	p.Add(box, dots)
	return nil
}

// quantile interpolates between the nearest two values, as NumPy does.
func quantile(sorted []float64, q float64) float64 {
	at := q * float64(len(sorted)-1)
	lo := int(at)
	return sorted[lo] + (at-float64(lo))*(sorted[min(lo+1, len(sorted)-1)]-sorted[lo])
}

package report

import (
	"cmp"
	"errors"
	"fmt"
	"image/color"
	"math"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/quern/quern/internal/metal/ints"
)

// A Series is a named list of values: one for each class or run.
type Series struct {
	Name   string
	Values []float64
}

// ByClass plots series over the classes, in the order given, into a .png or .svg file.
// quantity names the vertical axis. The first series is grey, as the one to compare with.
// NaN stands for a class that has no value.
func ByClass(path, title, quantity string, classes []string, series ...Series) error {
	n := len(classes)
	if n == 0 || len(series) == 0 {
		return errors.New("report: a plot by class needs class names and a series")
	}
	p := newPlot(title, "", quantity)
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{0xee}, color.Gray{0xdd}
	p.Add(grid)
	var legend vg.Length
	for i, s := range series {
		if len(s.Values) != n {
			return fmt.Errorf("report: the series %q has %d values for %d classes", s.Name, len(s.Values), n)
		}
		if err := addSeries(p, s, i); err != nil {
			return fmt.Errorf("report: the series %q: %w", s.Name, err)
		}
		legend = max(legend, p.Legend.TextStyle.Width(label(s.Name))+p.Legend.ThumbnailWidth+16)
	}
	if p.Y.Min > p.Y.Max {
		return errors.New("report: the series have no values to plot")
	}

	var names plot.ConstantTicks
	for i := 0; i < n; i += ints.CeilDiv(n, maxNamed) {
		names = append(names, plot.Tick{Value: float64(i), Label: label(classes[i]) + " "})
	}
	p.X.Tick.Marker, p.Y.Tick.Marker = names, roundTicks(-6)
	p.X.Tick.Label.Rotation = math.Pi / 2
	p.X.Tick.Label.XAlign, p.X.Tick.Label.YAlign = text.XRight, text.YCenter
	if n > maxCounted {
		p.X.Tick.Label.Font = sans(7)
	}
	room := cmp.Or((p.Y.Max-p.Y.Min)/20, 1)
	p.Y.Min, p.Y.Max = p.Y.Min-room, p.Y.Max+room

	// The axis runs on past the last class, so that the legend covers no data.
	width := vg.Length(min(max(30*n, 300), 850))
	p.X.Min, p.X.Max = -0.5, float64(n)*float64(1+legend/width)-0.5
	p.Legend.Top, p.Legend.Padding = true, 3
	return save(path, p, 70+width+legend, 5*vg.Inch)
}

// addSeries tells series apart by shape as well as colour.
func addSeries(p *plot.Plot, s Series, index int) error {
	colours := []color.Color{
		color.Gray{0x80}, blue, orange,
		color.RGBA{0x00, 0x9e, 0x73, 0xff}, color.RGBA{0xcc, 0x79, 0xa7, 0xff}, color.RGBA{0x56, 0xb4, 0xe9, 0xff}, color.Black,
	}
	shapes := []draw.GlyphDrawer{draw.RingGlyph{}, draw.CircleGlyph{}, draw.PyramidGlyph{}, draw.BoxGlyph{}, draw.CrossGlyph{}}
	var xys plotter.XYs
	for class, v := range s.Values {
		if !math.IsNaN(v) {
			xys = append(xys, plotter.XY{X: float64(class), Y: v})
		}
	}
	line, dots, err := plotter.NewLinePoints(xys)
	if err != nil {
		return err
	}
	line.Color, line.Width = colours[index%len(colours)], 0.6
	dots.GlyphStyle = draw.GlyphStyle{Color: line.Color, Radius: 2.4, Shape: shapes[index%len(shapes)]}
	p.Add(line, dots)
	p.Legend.Add(label(s.Name), line, dots)
	return nil
}

package report

import (
	"cmp"
	"fmt"
	"image/color"

	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/quern/quern/tensor"
)

// palette has Paul Tol's muted colours, which stay apart for colour-blind readers, and grey.
var palette = []color.RGBA{
	{0x33, 0x22, 0x88, 0xff}, {0xcc, 0x66, 0x77, 0xff}, {0x11, 0x77, 0x33, 0xff}, {0xdd, 0xcc, 0x77, 0xff}, {0x88, 0xcc, 0xee, 0xff},
	{0x88, 0x22, 0x55, 0xff}, {0x44, 0xaa, 0x99, 0xff}, {0x99, 0x99, 0x33, 0xff}, {0xaa, 0x44, 0x99, 0xff}, {0x77, 0x77, 0x77, 0xff},
}

// Scatter plots points of shape (samples, 2) by their labels, which index classes, into
// a .png or .svg file. The legend names the first twenty classes.
func Scatter(path, title string, points *tensor.Tensor, labels []int, classes []string) error {
	if points.Rank() != 2 || points.Dim(1) != 2 || points.Dim(0) != len(labels) || len(labels) == 0 {
		return fmt.Errorf("report: points of shape %v are not a pair for each of %d labels", points.Shape(), len(labels))
	}
	byClass := make([]plotter.XYs, len(classes))
	for i, class := range labels {
		if class < 0 || class >= len(classes) {
			return fmt.Errorf("report: point %d has label %d, and there are %d classes", i, class, len(classes))
		}
		byClass[class] = append(byClass[class], plotter.XY{X: float64(points.At(i, 0)), Y: float64(points.At(i, 1))})
	}
	p := newPlot(title, "", "")
	shapes := []draw.GlyphDrawer{draw.CircleGlyph{}, draw.CrossGlyph{}, draw.PyramidGlyph{}, draw.RingGlyph{}}
	var legend vg.Length
	shown := 0
	for class, xys := range byClass {
		if len(xys) == 0 {
			continue
		}
		dots, err := plotter.NewScatter(xys)
		if err != nil {
			return fmt.Errorf("report: %w", err)
		}
		dots.GlyphStyle = draw.GlyphStyle{Color: palette[shown%len(palette)], Radius: 1.6, Shape: shapes[shown/len(palette)%len(shapes)]}
		p.Add(dots)
		if shown++; shown <= 20 {
			key, name := *dots, label(classes[class])
			key.Radius = 3.5
			p.Legend.Add(name, &key)
			legend = max(legend, p.Legend.TextStyle.Width(name)+p.Legend.ThumbnailWidth+16)
		}
	}
	// The axis runs on past the points, so that the legend covers none.
	const side = 6 * vg.Inch
	p.X.Max += cmp.Or(p.X.Max-p.X.Min, 1) * float64(legend/side)
	p.HideAxes()
	p.Legend.Top, p.Legend.Padding = true, 3
	return save(path, p, side+legend, side)
}

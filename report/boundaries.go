package report

import (
	"cmp"
	"fmt"
	"image/color"
	"math"

	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// A Cloud is a named group of points in a plane.
type Cloud struct {
	Name   string
	Points [][2]float64
	Class  int  // chooses the colour
	Faint  bool // pale rings, for points that are there for comparison
}

// A Boundary is the named line A·x + B·y + C = 0.
type Boundary struct {
	Name    string
	A, B, C float64
}

// Boundaries plots points and the lines that divide them into a .png or .svg file. Both
// axes have one scale, so angles are true. The last line is solid, and the others dashed.
func Boundaries(path, title string, clouds []Cloud, lines ...Boundary) error {
	p := newPlot(title, "", "")
	var legend vg.Length
	name := func(s string) string {
		legend = max(legend, p.Legend.TextStyle.Width(label(s))+p.Legend.ThumbnailWidth+16)
		return label(s)
	}
	for _, c := range clouds {
		xys := make(plotter.XYs, len(c.Points))
		for i, point := range c.Points {
			xys[i] = plotter.XY{X: point[0], Y: point[1]}
		}
		dots, err := plotter.NewScatter(xys)
		if err != nil {
			return fmt.Errorf("report: the points %q: %w", c.Name, err)
		}
		hue := palette[uint(c.Class)%uint(len(palette))]
		dots.GlyphStyle = draw.GlyphStyle{Color: hue, Radius: 2.6, Shape: draw.CircleGlyph{}}
		if c.Faint {
			dots.Color, dots.Shape = color.NRGBA{hue.R, hue.G, hue.B, 0xa0}, draw.RingGlyph{}
		}
		p.Add(dots)
		p.Legend.Add(name(c.Name), dots)
	}
	if p.X.Min > p.X.Max {
		return fmt.Errorf("report: %q has no points to plot", title)
	}

	x, y := (p.X.Min+p.X.Max)/2, (p.Y.Min+p.Y.Max)/2
	half := 0.55 * cmp.Or(max(p.X.Max-p.X.Min, p.Y.Max-p.Y.Min), 1)
	for i, l := range lines {
		// From the line's nearest point to the centre, go as far each way as the square allows.
		norm := math.Hypot(l.A, l.B)
		a, b, off := l.A/norm, l.B/norm, (l.A*x+l.B*y+l.C)/norm
		reach := half / max(math.Abs(a), math.Abs(b))
		line, err := plotter.NewLine(plotter.XYs{{X: x - off*a - reach*b, Y: y - off*b + reach*a}, {X: x - off*a + reach*b, Y: y - off*b - reach*a}})
		if err != nil {
			return fmt.Errorf("report: %q is not a line: %w", l.Name, err)
		}
		line.Width = 1.5
		if i < len(lines)-1 {
			line.Color, line.Dashes = color.Gray{0x60}, []vg.Length{6, vg.Length(3 * (i + 1))}
		}
		p.Add(line)
		p.Legend.Add(name(l.Name), line)
	}

	// The axis runs on past the points, so that the legend covers none.
	const side, titleHeight = 5.5 * vg.Inch, 24
	p.X.Min, p.X.Max = x-half, x+half+2*half*float64(legend/side)
	p.Y.Min, p.Y.Max = y-half, y+half
	p.HideAxes()
	p.Legend.Top, p.Legend.Padding = true, 3
	return save(path, p, side+legend, side+titleHeight)
}

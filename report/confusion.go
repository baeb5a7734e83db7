package report

import (
	"errors"
	"fmt"
	"image/color"
	"math"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/quern/quern/internal/metal/ints"
)

// The most classes whose counts, and whose names, are still legible.
const (
	maxCounted = 25
	maxNamed   = 100
)

// Confusion plots a confusion matrix into a .png or .svg file. counts[i][j] is the
// number of samples of class i that were taken for class j, as
// [train.Metrics.Confusion] returns it. A cell's shade is its share of its row.
func Confusion(path string, counts [][]int, classes []string) error {
	n := len(classes)
	if n == 0 {
		return errors.New("report: a confusion matrix needs class names")
	}
	if len(counts) != n {
		return fmt.Errorf("report: the confusion matrix has %d rows for %d classes", len(counts), n)
	}
	for i, row := range counts {
		if len(row) != n {
			return fmt.Errorf("report: row %d of the confusion matrix has %d columns for %d classes", i, len(row), n)
		}
	}

	p := newPlot("Confusion matrix", "predicted class", "true class")
	p.Add(cells(counts))
	var across, down plot.ConstantTicks
	for i := 0; i < n; i += ints.CeilDiv(n, maxNamed) {
		across = append(across, plot.Tick{Value: float64(i) + 0.5, Label: label(classes[i]) + " "})
		down = append(down, plot.Tick{Value: float64(n-i) - 0.5, Label: label(classes[i])})
	}
	p.X.Tick.Marker, p.Y.Tick.Marker = across, down
	p.X.Tick.Label.Rotation = math.Pi / 2
	p.X.Tick.Label.XAlign, p.X.Tick.Label.YAlign = text.XRight, text.YCenter
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Min, axis.Max = 0, float64(n)
		axis.Padding, axis.Width, axis.Tick.Length = 2, 0, 3
		if n > maxCounted {
			axis.Tick.Label.Font = sans(7)
		}
	}
	side := 150 + vg.Length(min(max(34*n, 200), 850))
	return save(path, p, side, side+20)
}

// label makes a class name fit for an axis.
func label(name string) string {
	const longest = 24
	runes := []rune(visible(name))
	if len(runes) > longest {
		return string(runes[:longest-1]) + "…"
	}
	return string(runes)
}

// cells draws a confusion matrix with its first row on top.
type cells [][]int

func (m cells) Plot(c draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&c)
	n := len(m)
	style := p.Legend.TextStyle
	style.Font, style.XAlign, style.YAlign = sans(9), text.XCenter, text.YCenter
	c.FillPolygon(shade(0), corners(x(0), y(0), x(float64(n)), y(float64(n))))
	for i, row := range m {
		total := 0
		for _, count := range row {
			total += count
		}
		for j, count := range row {
			if count <= 0 {
				continue
			}
			// The root keeps rare mistakes visible beside a strong diagonal.
			depth := math.Sqrt(float64(count) / float64(total))
			x0, y0, x1, y1 := x(float64(j)), y(float64(n-i-1)), x(float64(j+1)), y(float64(n-i))
			c.FillPolygon(shade(depth), corners(x0, y0, x1, y1))
			if n <= maxCounted {
				style.Color = color.Black
				if depth > 0.65 {
					style.Color = color.White
				}
				c.FillText(style, vg.Point{X: (x0 + x1) / 2, Y: (y0 + y1) / 2}, strconv.Itoa(count))
			}
		}
	}
}

func corners(x0, y0, x1, y1 vg.Length) []vg.Point {
	return []vg.Point{{X: x0, Y: y0}, {X: x1, Y: y0}, {X: x1, Y: y1}, {X: x0, Y: y1}}
}

// shade runs from nearly white at 0 to blue at 1.
func shade(depth float64) color.Color {
	mix := func(full uint8) uint8 { return uint8(0xf7 + depth*(float64(full)-0xf7)) }
	return color.RGBA{mix(blue.R), mix(blue.G), mix(blue.B), 0xff}
}

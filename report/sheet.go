package report

import (
	"errors"
	"image"
	"image/color"

	xdraw "golang.org/x/image/draw"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// A Picture is one cell of a [Sheet].
type Picture struct {
	Image   image.Image
	Caption string
	Marked  bool // draw a frame around it
}

// Sheet draws rows of captioned images into a .png or .svg file.
func Sheet(path, title string, rows ...[]Picture) error {
	columns := 0
	for _, row := range rows {
		columns = max(columns, len(row))
		for _, picture := range row {
			if picture.Image == nil || picture.Image.Bounds().Empty() {
				return errors.New("report: a picture on the sheet has no image")
			}
		}
	}
	if columns == 0 {
		return errors.New("report: the sheet has no pictures")
	}
	p := newPlot(title, "", "")
	p.HideAxes()
	p.Add(sheet(rows))
	width := max(vg.Length(columns)*(pictureSide+pictureGap), p.Title.TextStyle.Width(title))
	return save(path, p, width+30, vg.Length(len(rows))*(pictureSide+captionHeight)+55)
}

const pictureSide, pictureGap, captionHeight vg.Length = 84, 8, 18

type sheet [][]Picture

func (s sheet) Plot(c draw.Canvas, p *plot.Plot) {
	style := p.Legend.TextStyle
	style.XAlign, style.YAlign = text.XCenter, text.YTop
	for i, row := range s {
		for j, picture := range row {
			x, y := c.Min.X+vg.Length(j)*(pictureSide+pictureGap), c.Max.Y-vg.Length(i)*(pictureSide+captionHeight)-pictureSide
			c.DrawImage(vg.Rectangle{Min: vg.Point{X: x, Y: y}, Max: vg.Point{X: x + pictureSide, Y: y + pictureSide}}, thumbnail(picture.Image))
			if picture.Marked {
				frame := corners(x, y, x+pictureSide, y+pictureSide)
				c.StrokeLines(draw.LineStyle{Color: orange, Width: 3}, append(frame, frame[:2]...))
			}
			caption := label(picture.Caption)
			style.Font = sans(9)
			style.Font.Size *= min(1, (pictureSide+pictureGap/2)/max(style.Width(caption), 1))
			c.FillText(style, vg.Point{X: x + pictureSide/2, Y: y - 3}, caption)
		}
	}
}

// thumbnail fits img into a square at the page's resolution. Small images keep sharp pixels.
func thumbnail(img image.Image) image.Image {
	const side = int(pictureSide * dpi / vg.Inch)
	size := img.Bounds().Size()
	longer := max(size.X, size.Y)
	size = size.Mul(side).Div(longer)
	var scaler xdraw.Scaler = xdraw.BiLinear
	if longer < side {
		scaler = xdraw.NearestNeighbor
	}
	square := image.NewRGBA(image.Rect(0, 0, side, side))
	xdraw.Draw(square, square.Rect, image.NewUniform(color.White), image.Point{}, xdraw.Src)
	place := image.Rectangle{Max: size}.Add(square.Rect.Max.Sub(size).Div(2))
	scaler.Scale(square, place, img, img.Bounds(), xdraw.Over, nil)
	return square
}

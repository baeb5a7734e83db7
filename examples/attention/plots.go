package main

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/quern/quern/pretrain"
	"github.com/quern/quern/report"
	"github.com/quern/quern/tensor"
)

// plot draws the weighting, the main table's curves, and a box plot for each table.
func (x *experiment) plot(tables []table) error {
	for _, t := range tables {
		var spreads []report.Series
		for _, v := range t.variants {
			spreads = append(spreads, report.Series{Name: v.name, Values: x.accuracies(v)})
		}
		if err := report.Boxes(filepath.Join(x.Out, t.name+".png"), t.title, "test accuracy (%), a dot for each seed", spreads...); err != nil {
			return err
		}
	}
	var curves []report.Series
	for _, v := range mainTable.variants {
		curves = append(curves, report.Series{Name: v.name, Values: x.results.Curves[v.name]})
	}
	title := fmt.Sprintf("Seed %d; the first stage ends with epoch %d", x.Seed, x.epochs/2)
	return errors.Join(report.ByEpoch(filepath.Join(x.Out, "curves.png"), title, "test accuracy (%)", curves...), x.plotWeighting())
}

// plotWeighting shows a few training images, as each stage sees them.
func (x *experiment) plotWeighting() error {
	p, count := x.Train.Info().Preprocess, min(5, x.Train.Len())
	images := tensor.New(count, p.Height, p.Width, p.Channels)
	for i := range count {
		if err := x.Train.Read(i*x.Train.Len()/count, images.Select(0, i).Data()); err != nil {
			return err
		}
	}
	var rows [3][]report.Picture
	for row, background := range [...]float64{1, 0.5, 0} {
		weighed, err := pretrain.Weigh(images.Permute(0, 3, 1, 2), p, background)
		if err != nil {
			return err
		}
		for i := range count {
			pixels := weighed.Select(0, i).Permute(1, 2, 0).Contiguous().Data()
			rows[row] = append(rows[row], report.Picture{Image: p.Image(pixels), Caption: [...]string{"whole", bgcnn.name, ctcnn.name}[row]})
		}
	}
	return report.Sheet(filepath.Join(x.Out, "weighting.png"), "Images before and after weighting", rows[:]...)
}

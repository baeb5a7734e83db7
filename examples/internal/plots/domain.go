package plots

import (
	"context"
	"math"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/domain"
	"github.com/quern/quern/internal/edges/program"
	"github.com/quern/quern/internal/edges/program/domains"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/report"
	"github.com/quern/quern/tensor"
)

// Domains draws a few images of each domain, as the backbone sees them.
func Domains(path string, t domains.Task) {
	var rows [][]report.Picture
	for _, d := range []*domains.Domain{t.Source, t.Target} {
		row := make([]report.Picture, min(d.Images.Len(), 8))
		for i := range row {
			row[i] = report.Picture{Image: picture(d.Images, i*d.Images.Len()/len(row)), Caption: d.Name}
		}
		rows = append(rows, row)
	}
	program.Check(report.Sheet(path, t.String(), rows...))
}

// Boundary shows two classes in the plane of their boundary's normals before and after
// adapting. In that plane both boundaries are exact: no point lies on the wrong side of one
// by projection.
func Boundary(ctx context.Context, path string, t domains.Task, before, after *domain.Model) {
	old, labels := program.Must(before.Predict(ctx, t.Target.Vectors)), program.Must(after.Predict(ctx, t.Target.Vectors))
	pair, kind := mostMoved(old, labels), "predicted"
	if t.Target.Labels != nil {
		labels, _ = domain.LabelsIn(t.Target.Embeddings, after.Classes)
		kind = "target"
	}

	normal := func(m *domain.Model) *tensor.Tensor {
		w := m.Classifier.(*layers.Linear).Weight.Value
		return unit(w.Select(0, pair[1]).Sub(w.Select(0, pair[0])))
	}
	across, tilted := normal(after), normal(before)
	cos := dot(across, tilted)
	up := unit(tilted.Sub(across.Scale(float32(cos))))

	var clouds []report.Cloud
	add := func(name string, transform layers.Module, features *tensor.Tensor, labels []int, faint bool) {
		for colour, class := range pair {
			cloud := report.Cloud{Name: name + ": " + after.Classes[class], Class: colour, Faint: faint}
			tape := autograd.NewTape()
			for i, label := range labels {
				if label == class {
					tape.Reset()
					row := transform.Forward(tape.Input(features.Slice(0, i, i+1)), false).Tensor()
					cloud.Points = append(cloud.Points, [2]float64{dot(row, across), dot(row, up)})
				}
			}
			clouds = append(clouds, cloud)
		}
	}
	add("source", after.Source, t.Source.Vectors, t.Source.Labels, true)
	add(kind, after.Target, t.Target.Vectors, labels, false)
	program.Check(report.Boundaries(path, t.String(), clouds,
		report.Boundary{Name: "before: source only", A: cos, B: math.Sqrt(max(1-cos*cos, 0))},
		report.Boundary{Name: "after: SDTM", A: 1}))
}

// mostMoved returns the two classes between which most predictions changed. It sees no
// true labels, so it cannot choose a pair that flatters the method.
func mostMoved(before, after []int) [2]int {
	best, counts := [2]int{0, 1}, map[[2]int]int{}
	for i, a := range before {
		if b := after[i]; a != b {
			pair := [2]int{min(a, b), max(a, b)}
			if counts[pair]++; counts[pair] > counts[best] {
				best = pair
			}
		}
	}
	return best
}

func dot(a, b *tensor.Tensor) float64 { return float64(a.Mul(b).Sum().At()) }

func unit(a *tensor.Tensor) *tensor.Tensor {
	return a.Scale(float32(1 / math.Sqrt(max(dot(a, a), 1e-24))))
}

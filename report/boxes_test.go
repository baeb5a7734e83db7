package report

import (
	"math"
	"path/filepath"
	"strings"
	"testing"
)

func TestQuantile(t *testing.T) {
	for _, c := range []struct {
		sorted       []float64
		lower, upper float64
	}{{[]float64{7}, 7, 7}, {[]float64{0, 2, 4}, 1, 3}, {[]float64{0, 4, 8, 16}, 3, 10}} {
		if lower, upper := quantile(c.sorted, 0.25), quantile(c.sorted, 0.75); lower != c.lower || upper != c.upper {
			t.Errorf("%+v: got %v and %v", c, lower, upper)
		}
	}
}

func TestBoxes(t *testing.T) {
	texts := svgTexts(t, func(path string) error {
		return Boxes(path, "Runs", "share", Series{"a & <b>", []float64{30, 10, 20}}, Series{"c\x00", []float64{20}})
	})
	wantTexts(t, texts, "Runs", "share", "a & <b>", "c\ufffd", "10", "30")

	for want, series := range map[string][]Series{
		"needs a series": nil,
		"no values":      {{"empty", nil}},
		`"unknown"`:      {{"unknown", []float64{1, math.NaN()}}},
		`"endless"`:      {{"endless", []float64{1, math.Inf(1)}}},
	} {
		if err := Boxes(filepath.Join(t.TempDir(), "plot.svg"), "", "", series...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

package report

import (
	"math"
	"path/filepath"
	"strings"
	"testing"
)

func TestByClass(t *testing.T) {
	classes := []string{"<cat>", "dog", "owl"}
	texts := svgTexts(t, func(path string) error {
		return ByClass(path, "Pets\x1b\u202e\xff", "share", classes, Series{"a & b", []float64{10, math.NaN(), 30}}, Series{"c\x00", []float64{20, 20, 20}})
	})
	wantTexts(t, texts, "Pets\ufffd\ufffd\ufffd", "share", "<cat>", "dog", "owl", "a & b", "c\ufffd", "10", "30")

	nan := math.NaN()
	for want, series := range map[string][]Series{
		"needs class names and a series": nil,
		"2 values for 3 classes":         {{"short", []float64{1, 2}}},
		"no values":                      {{"empty", []float64{nan, nan, nan}}},
		`"endless"`:                      {{"endless", []float64{1, 2, math.Inf(1)}}},
	} {
		err := ByClass(filepath.Join(t.TempDir(), "plot.svg"), "", "", classes, series...)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

package report

import (
	"math"
	"path/filepath"
	"strings"
	"testing"
)

func TestBoundaries(t *testing.T) {
	clouds := []Cloud{{Name: "<cat>", Points: [][2]float64{{-1, 0}, {-2, 1}}}, {Name: "dog", Points: [][2]float64{{1, 1}}, Class: 1, Faint: true}, {Name: "none"}}
	texts := svgTexts(t, func(path string) error {
		return Boundaries(path, "Pets", clouds, Boundary{"a & b", 1, 1, 0.5}, Boundary{"upright", 1, 0, 0})
	})
	wantTexts(t, texts, "Pets", "<cat>", "dog", "none", "a & b", "upright")

	path := filepath.Join(t.TempDir(), "plot.svg")
	for want, err := range map[string]error{
		"no points":  Boundaries(path, "", clouds[2:]),
		"not a line": Boundaries(path, "", clouds, Boundary{C: 1}),
		`"lost"`:     Boundaries(path, "", []Cloud{{Name: "lost", Points: [][2]float64{{math.NaN(), 0}}}}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

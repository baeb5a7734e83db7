package meta

import (
	"testing"

	"github.com/quern/quern/vision"
)

func TestCheckKnowsTheDefaults(t *testing.T) {
	for _, c := range []struct {
		a, b vision.Preprocess
		same bool
	}{
		{b: vision.Preprocess{Fit: vision.Stretch}, same: true},
		{b: vision.Preprocess{Mean: []float32{0}, Std: []float32{1}}, same: true},
		{b: vision.Preprocess{Mean: []float32{}}, same: true},
		{vision.Preprocess{Fit: vision.Crop}, vision.Preprocess{Fit: vision.Crop, Resize: 8}, true},
		{vision.Preprocess{Fit: vision.Crop}, vision.Preprocess{Fit: vision.Crop, Resize: 9}, false},
		{b: vision.Preprocess{Fit: vision.Pad}},
		{b: vision.Preprocess{Mean: []float32{1}}},
		{b: vision.Preprocess{Std: []float32{2}}},
	} {
		c.a.Height, c.a.Width, c.b.Height, c.b.Width = 8, 8, 8, 8
		if err := (Info{Preprocess: &c.a}).Check(Info{Preprocess: &c.b}); (err == nil) != c.same {
			t.Errorf("%+v against %+v: %v", c.a, c.b, err)
		}
	}
}

package vision

import (
	"slices"
	"testing"
)

func TestImageUndoesNormalize(t *testing.T) {
	for _, p := range []Preprocess{
		{Channels: 1, Height: 16, Width: 17},
		{Channels: 3, Height: 9, Width: 11, Mean: []float32{0.4, 0.5, 0.6}, Std: []float32{0.1, 0.2, 0.3}},
	} {
		pixels, values, back := make([]byte, p.Len()), make([]float32, p.Len()), make([]byte, p.Len())
		for i := range pixels {
			pixels[i] = byte(i)
		}
		p.Normalize(values, pixels)
		if err := p.Pixels(back, p.Image(values)); err != nil || !slices.Equal(back, pixels) {
			t.Errorf("%+v: got %v, %v", p, back, err)
		}
	}
}

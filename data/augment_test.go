package data

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
)

// variants returns the different images that augmentation makes of one that counts from 1.
func variants(t *testing.T, a Augment, channels, height, width int) map[string]bool {
	t.Helper()
	one, _ := counting(t, 1, channels, height, width)
	_, values := samples(t, Loader{Data: Subset(one, make([]int, 400)), BatchSize: 64, Augment: a}, 0, 0)
	got := map[string]bool{}
	for _, v := range values {
		got[fmt.Sprint(v)] = true
	}
	return got
}

func TestReflectedPadding(t *testing.T) {
	rows, columns := []int{2, 1, 0, 1, 2, 1, 0}, []int{2, 1, 0, 1, 2, 3, 2, 1}
	want := map[string]bool{}
	for shift := range 25 {
		var values []float32
		for i := range 2 * 3 * 4 {
			values = append(values, float32(1+i/12*12+rows[shift/5+i/4%3]*4+columns[shift%5+i%4]))
		}
		want[fmt.Sprint(values)] = true
	}
	if got := variants(t, Augment{Pad: 2, Reflect: true}, 2, 3, 4); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestCutout(t *testing.T) {
	want := map[string]bool{}
	for centre := range 4 * 5 {
		values := make([]float32, 2*4*5)
		for i := range values {
			if dy, dx := i/5%4-centre/5, i%5-centre%5; max(dy, -dy, dx, -dx) > 1 {
				values[i] = float32(1 + i)
			}
		}
		want[fmt.Sprint(values)] = true
	}
	if got := variants(t, Augment{Cutout: 3}, 2, 4, 5); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	for _, side := range []int{-1, 5} {
		if (Augment{Cutout: side}).check([]int{2, 4, 5}) == nil {
			t.Errorf("a cutout of %d was accepted", side)
		}
	}
}

// Bilinear interpolation is exact on a ramp, so its slopes give the angle.
func TestRotate(t *testing.T) {
	const height, width, most = 13, 15, 30.0
	one, _ := counting(t, 1, 2, height, width)
	_, images := samples(t, Loader{Data: Subset(one, make([]int, 200)), BatchSize: 64, Augment: Augment{Rotate: most}}, 0, 0)
	var angles []float64
	for _, img := range images {
		for centre := height * width / 2; centre < len(img); centre += height * width {
			right, down := float64(img[centre+1]-img[centre]), float64(img[centre+width]-img[centre])
			if img[centre] != float32(1+centre) || math.Abs(math.Hypot(right, down)-math.Hypot(1, width)) > 1e-3 {
				t.Fatalf("the centre is %v, with slopes of %v and %v", img[centre], right, down)
			}
			angle := (math.Atan2(down, right) - math.Atan2(width, 1)) * 180 / math.Pi
			if angles = append(angles, angle); math.Abs(angle) > 20 && img[0] != 0 {
				t.Fatalf("at %v degrees a corner is %v", angle, img[0])
			}
		}
	}
	if lo, hi := slices.Min(angles), slices.Max(angles); lo < -most || lo > 2-most || hi < most-2 || hi > most {
		t.Errorf("the angles run from %v to %v", lo, hi)
	}
	for _, degrees := range []float64{-1, 181, math.NaN()} {
		if (Augment{Rotate: degrees}).check([]int{2, 4, 5}) == nil {
			t.Errorf("a rotation of %v was accepted", degrees)
		}
	}
}

package data

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"slices"
	"testing"

	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/vision"
)

// scans returns two classes that differ only in brightness. Image i stores a level of 0 to
// 255 as sample says, or in 8 bits if that gives -1. Its first pixel is hot.
func scans(t *testing.T, sample func(i, level int) int) string {
	all := files{}
	for i := range 20 {
		box := image.Rect(0, 0, 8, 8)
		grey, deep := image.NewGray(box), image.NewGray16(box)
		for k := range grey.Pix {
			grey.Pix[k] = byte(10 + 100*(i%2) + i + k%7)
			deep.SetGray16(k%8, k/8, color.Gray16{Y: uint16(sample(i, int(grey.Pix[k])))})
		}
		grey.Pix[0], deep.Pix[0], deep.Pix[1] = 0xff, 0xff, 0xf0
		var m image.Image = deep
		if sample(i, 0) < 0 {
			m = grey
		}
		var file bytes.Buffer
		must.Succeed(t, png.Encode(&file, m))
		all[fmt.Sprintf("%d/%02d.png", i%2, i)] = file.Bytes()
	}
	return all.write(t)
}

func TestSixteenBitsOpenAsTheirEightBitCopy(t *testing.T) {
	plain := vision.Preprocess{Channels: 1, Height: 8, Width: 8}
	eight := open(t, scans(t, func(_, _ int) int { return -1 }), Options{Preprocess: &plain}).All
	if r := eight.Info().Preprocess.Range; r != (vision.Range{}) {
		t.Errorf("8-bit images have the range %v", r)
	}
	twelve := func(_, v int) int { return 16 * v }
	for name, c := range map[string]struct {
		sample      func(i, level int) int
		given, want vision.Range
	}{
		"8 bits":                 {sample: func(_, v int) int { return v }, want: vision.Range{White: 255}},
		"10 bits":                {sample: func(_, v int) int { return 4 * v }, want: vision.Range{White: 1023}},
		"12 bits":                {sample: twelve, want: vision.Range{White: 4095}},
		"16 bits":                {sample: func(_, v int) int { return 256 * v }, want: vision.AllBits},
		"some in 8-bit files":    {sample: func(i, v int) int { return []int{-1, 16 * v, 16 * v}[i%3] }, want: vision.Range{White: 4095}},
		"a model's, too wide":    {twelve, vision.AllBits, vision.Range{White: 4095}},
		"a model's, too narrow":  {twelve, vision.Range{White: 255}, vision.Range{White: 4095}},
		"a model's, that serves": {twelve, vision.Range{White: 4094}, vision.Range{White: 4094}},
	} {
		for _, memory := range []int{0, 1} {
			p := plain
			p.Range = c.given
			set := open(t, scans(t, c.sample), Options{Preprocess: &p, Memory: memory}).All
			if got := set.Info().Preprocess.Range; got != c.want || p.Range != c.given {
				t.Errorf("%s: the range is %v, want %v", name, got, c.want)
			}
			for i := range set.Len() {
				if !slices.Equal(read(t, set, i), read(t, eight, i)) {
					t.Fatalf("%s: image %d is %v, want %v", name, i, read(t, set, i), read(t, eight, i))
				}
			}
		}
	}
}

func TestRangeOfUnusualImages(t *testing.T) {
	for want, sample := range map[vision.Range]func(i, level int) int{
		{Black: 32768, White: 32768 + 1023}: func(_, v int) int { return 32768 + 4*(v-10) },
		{White: 4095}:                       func(i, v int) int { return 16*v + 40000*(i/19) }, // one overexposed frame
	} {
		if got := open(t, scans(t, sample), Options{}).Train.Info().Preprocess.Range; got != want {
			t.Errorf("the range is %v, want %v", got, want)
		}
	}
}

func TestModelThatLearntFromTheUpperByteKeepsIt(t *testing.T) {
	p := vision.Preprocess{Channels: 1, Height: 8, Width: 8, Mean: []float32{0.02}, Std: []float32{0.01}}
	if got := open(t, scans(t, func(_, v int) int { return 16 * v }), Options{Preprocess: &p}).Train.Info().Preprocess.Range; got != vision.AllBits {
		t.Errorf("the range is %v", got)
	}
}

// The fingerprints are those that version 1 of the checkpoint format holds for these images.
func TestOldCheckpointsKnowSixteenBitImages(t *testing.T) {
	for _, c := range []struct {
		gain     int
		version1 bool
		want     string
	}{{16, true, "5342de894eee6394382da90bedac45fb"}, {256, false, "bf6ec64798142b7f8562c645b9aebbba"}} {
		p := vision.Preprocess{Channels: 1, Height: 8, Width: 8}
		set := open(t, scans(t, func(_, v int) int { return c.gain * v }), Options{Preprocess: &p, Version1: c.version1}).All
		if got, err := Fingerprint(set); got != c.want {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}

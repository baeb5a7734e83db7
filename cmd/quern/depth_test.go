package main

import (
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/image/tiff"
)

// The classes differ only in brightness, and fill less than the lower byte of their samples.
func TestSixteenBitImages(t *testing.T) {
	workspace(t)
	rng := rand.New(rand.NewPCG(1, 2))
	for i := range 60 {
		img, class := image.NewGray16(image.Rect(0, 0, 8, 8)), i%2
		for p := range 64 {
			img.SetGray16(p%8, p/8, color.Gray16{Y: uint16(20 + 150*class + rng.IntN(40))})
		}
		img.SetGray16(rng.IntN(8), rng.IntN(8), color.Gray16{Y: 50000})
		var file strings.Builder
		if i%4 < 2 {
			check(png.Encode(&file, img))
		} else {
			check(tiff.Encode(&file, img, nil))
		}
		write(fmt.Sprintf("scans/%s/%d", []string{"dim", "lit"}[class], i), file.String())
	}
	quern(t, "train rgb --model cnn --epochs 3 --out rgb.quern")
	for _, start := range []string{"--model cnn", "--backbone rgb.quern", "--from rgb.quern --model cnn --lr 0.002"} {
		quern(t, "train scans --epochs 10 --batch-size 8 --out m.quern "+start)
		quern(t, "convert m.quern m.onnx")
		for _, model := range []string{"m.quern", "m.onnx"} {
			wantText(t, quern(t, "info "+model).stdout, "--range 0,255")
			if s := decode[score](quern(t, "eval --json "+model+" scans").stdout); s.Accuracy != 1 {
				t.Errorf("%s, as %s: accuracy %v", start, model, s.Accuracy)
			}
			wantText(t, quern(t, "predict "+model+" scans/dim/0 scans/lit/3").stdout, "0: dim", "3: lit")
		}
	}
	quern(t, "convert m.quern wide.quern --range 100,4095")
	wantText(t, quern(t, "info wide.quern").stdout, "--range 100,4095")
	refuses(t, "convert m.quern wide.quern --range 4095", "two numbers")
	refuses(t, "convert m.quern wide.quern --range 9,3", "black is below its white")
}

package vision

import (
	"context"
	"errors"
	"image"
	"image/color"
	"testing"

	"github.com/quern/quern/internal/testing/must"
)

func TestDecoderStopsInsideAnImage(t *testing.T) {
	for name, file := range map[string][]byte{
		"PNG":  blankPNG(3000, 3000, 8),
		"JPEG": blankJPEG(progressiveFrame, 2000, 2000, 4, 0x11, 0x11, 0x11),
		"WebP": webpFile("VP8L", blankVP8L(2000, 2000)),
	} {
		d := Decoder{Memory: 1 << 20}
		ctx, cancel := context.WithCancel(t.Context())
		err := d.Decode(&admitted{Context: ctx, then: cancel}, file, func(image.Image) error { return errors.New("it was decoded") })
		if !errors.Is(err, context.Canceled) {
			t.Errorf("%s: %v", name, err)
		}
		clear(file) // for the race detector
		// This waits until the abandoned decoding has given its memory back.
		must.Succeed(t, d.Decode(t.Context(), blankPNG(1000, 1000, 8), func(image.Image) error { return nil }))
	}
}

// An admitted context calls a function once a large image has passed both parts of the gate.
type admitted struct {
	context.Context
	asked int
	then  func()
}

func (a *admitted) Done() <-chan struct{} {
	if a.Err() == nil {
		if a.asked++; a.asked == 3 {
			a.then()
		}
	}
	return a.Context.Done()
}

// A watched image counts the rows that are read.
type watched struct {
	image.Image
	onRow func()
}

func (w watched) At(x, y int) color.Color {
	if x == 0 {
		w.onRow()
	}
	return w.Image.At(x, y)
}

func TestResizingStopsWithItsContext(t *testing.T) {
	const side = 2000
	for _, size := range []int{1, 224, side} {
		ctx, cancel := context.WithCancel(t.Context())
		p, rows := Preprocess{Channels: 3, Height: size, Width: size}, 0
		err := p.PixelsContext(ctx, make([]byte, p.Len()), watched{image.NewGray(image.Rect(0, 0, side, side)), func() { rows++; cancel() }})
		if !errors.Is(err, context.Canceled) || rows > side/4 {
			t.Errorf("to %d pixels: %v after %d rows", size, err, rows)
		}
	}
}

package pretrain

import (
	"errors"
	"fmt"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/vision"
)

// Weigh returns a copy of images, which are (batch, channels, height, width), with the
// brightness of their background multiplied by a weight from 0 to 1. The background is the
// outer ring of a 4×4 grid: height/4 rows and width/4 columns on each side, rounded down.
//
// p says how the images were normalised, and so what black is. If it is nil, black is 0.
func Weigh(images *tensor.Tensor, p *vision.Preprocess, background float64) (*tensor.Tensor, error) {
	if images == nil || images.Rank() != 4 || images.Len() == 0 {
		return nil, errors.New("pretrain: Weigh needs images of shape (batch, channels, height, width)")
	}
	w, err := newWeighting(images.Shape()[1:], p, background)
	if err != nil {
		return nil, err
	}
	weighed := images.Clone()
	w.apply(weighed)
	return weighed, nil
}

// A weighting takes x to x·scale + shift. Normalisation is affine, so darkening a pixel
// before it is the same as moving the normalised value towards that of black.
type weighting struct {
	scale, shift *tensor.Tensor
	tape         *autograd.Tape // for its recycled memory
}

func newWeighting(shape []int, p *vision.Preprocess, background float64) (*weighting, error) {
	switch {
	case len(shape) != 3 || min(shape[0], shape[1], shape[2]) < 1:
		return nil, fmt.Errorf("pretrain: samples of shape %v are not images of (channels, height, width)", shape)
	case !(background >= 0 && background <= 1):
		return nil, fmt.Errorf("pretrain: the background's weight is %v, want 0 to 1", background)
	}
	channels, height, width := shape[0], shape[1], shape[2]
	black := tensor.New(channels)
	if p != nil {
		if err := p.Validate(); err != nil {
			return nil, fmt.Errorf("pretrain: %w", err)
		}
		if p.Channels != channels {
			return nil, fmt.Errorf("pretrain: the images have %d channels, but their preprocessing %d", channels, p.Channels)
		}
		p.Normalize(black.Data(), make([]byte, channels))
	}

	scale := tensor.Full(float32(background), channels, height, width)
	scale.Slice(1, height/4, height-height/4).Slice(2, width/4, width-width/4).CopyFrom(tensor.Full(1))
	black = black.Reshape(channels, 1, 1)
	return &weighting{scale, black.Sub(scale.Mul(black)), autograd.NewTape()}, nil
}

// apply weighs a batch in place.
func (w *weighting) apply(x *tensor.Tensor) {
	defer w.tape.Reset()
	w.tape.Input(x).Mul(w.tape.Input(w.scale)).Add(w.tape.Input(w.shift)).CopyTo(x)
}

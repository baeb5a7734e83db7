package domains

import (
	"context"
	"math/rand/v2"

	"github.com/quern/quern/data"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/edges/program"
	"github.com/quern/quern/models"
	"github.com/quern/quern/train"
)

// openSample makes two domains of the built-in sample: 500 of its training images, and
// 500 test images degraded. Unless there is a network, the rest train a small one.
func (o Options) openSample(ctx context.Context, network *infer.Model) ([]*Domain, *infer.Model) {
	o.choose([]string{"clean", "degraded"})
	var opts data.Options
	if network != nil {
		opts.Preprocess = network.Preprocess()
	}
	sets := program.Must(o.Open(ctx, opts))
	rest, clean := program.Split(sets.Train, 1.0/6, o.Seed)
	_, others := program.Split(sets.Test, 0.5, o.Seed)
	if network == nil {
		o.Logf("training a small backbone on %d other clean images", rest.Len())
		net := program.Must(models.New("cnn", rand.New(rand.NewPCG(o.Seed, 0)), rest.Info().Shape, len(rest.Info().Classes)))
		network = program.Must(program.Must(train.Fit(ctx, net, rest, train.Config{Epochs: 3, Seed: o.Seed})).Freeze())
	}
	return []*Domain{{Name: "clean", Images: clean}, {Name: "degraded", Images: degraded{others, o.Seed}}}, network
}

// degraded shows images as a poor camera would: smeared sideways, faded and grainy.
type degraded struct {
	data.Dataset
	seed uint64
}

func (d degraded) Read(i int, pixels []float32) error {
	if err := d.Dataset.Read(i, pixels); err != nil {
		return err
	}
	channels, width := d.Info().Shape[0], d.Info().Shape[2]
	for j := range pixels {
		if j/channels%width > 0 {
			pixels[j] = 0.35*pixels[j] + 0.65*pixels[j-channels]
		}
	}
	rng := rand.New(rand.NewPCG(d.seed, uint64(i)))
	for j, v := range pixels {
		pixels[j] = 0.6*v + 0.4 + 0.35*float32(rng.NormFloat64())
	}
	return nil
}

package recipe

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/quern/quern/data"
	"github.com/quern/quern/domain"
	"github.com/quern/quern/ensemble"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/edges/program/programtest"
	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/models"
	"github.com/quern/quern/pretrain"
	"github.com/quern/quern/train"
	"github.com/quern/quern/triplet"
)

func TestEveryMethodRecordsItsImages(t *testing.T) {
	ctx := t.Context()
	set := must.Get(data.Open(ctx, programtest.Images(t, 10, "a/", "b/"), data.Options{})).Train
	build := func(_ int, rng *rand.Rand) (layers.Module, error) { return models.New("mlp", rng, set.Info().Shape, 2) }
	net := func() layers.Module { return must.Get(build(0, rand.New(rand.NewPCG(1, 1)))) }
	average := ensemble.Config{Members: 2, Method: ensemble.Average, Train: train.Config{Validation: set}}
	backbone := must.Get(infer.Freeze(net(), set.Info()))
	features := must.Get(train.Embed(ctx, backbone, set))
	for name, model := range map[string]interface{ Freeze() (*infer.Model, error) }{
		"ensemble.Fit": must.Get(ensemble.Fit(ctx, build, set, average)),
		"pretrain.Fit": must.Get(pretrain.Fit(ctx, net(), set, pretrain.Config{Train: train.Config{Epochs: 2}})),
		"triplet.Fit":  must.Get(triplet.Fit(ctx, net(), set, triplet.Config{})),
		"triplet.New":  must.Get(triplet.New(ctx, net(), set)),

		"triplet.New on features": must.Get(triplet.New(ctx, layers.Flatten{}, features)),
		"domain.Fit":              must.Get(domain.Fit(ctx, features, features, domain.Config{Method: domain.NN})),
		"domain.Adapt":            must.Get(domain.Adapt(ctx, backbone, set, set, domain.AdaptConfig{Config: domain.Config{Method: domain.NN}})),
	} {
		if got := must.Get(model.Freeze()).Info().Seen; got == nil || !reflect.DeepEqual(got, data.SeenIn(set)) {
			t.Errorf("%s records %v", name, got)
		}
	}
}

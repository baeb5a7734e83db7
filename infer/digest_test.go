package infer_test

import (
	"testing"

	"github.com/quern/quern/infer"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/vision"
)

func TestDigestFollowsWhatIsComputed(t *testing.T) {
	freeze := func(net layers.Module) *infer.Model {
		return must(infer.Freeze(net, infer.Info{Preprocess: &smallPreprocess}))
	}
	model := smallModel()
	withHead := func(body layers.Module, classes int) *infer.Model {
		return must(freeze(layers.Sequential{body, layers.NewLinear(newRand(), 3, classes)}).Features(""))
	}
	fitted := func(fit vision.Fit) *infer.Model {
		p := smallPreprocess
		p.Fit = fit
		return must(model.WithPreprocess(&p))
	}
	want := must(model.Digest())
	for name, m := range map[string]*infer.Model{
		"loaded":              must(infer.LoadBytes(encode(model))),
		"without classes":     freeze(smallNet()),
		"under a head":        withHead(smallNet(), 2),
		"frozen under a head": withHead(model, 5),
		"with its fit named":  fitted(vision.Stretch),
	} {
		if must(m.Digest()) != want {
			t.Errorf("the model has another digest when %s", name)
		}
	}

	retrained, averaged := smallNet(), smallNet()
	layers.State(retrained)["0.weight"].Data()[5] += 1e-6
	averaged[4] = layers.AvgPool2d{Size: 2}
	overlapped := smallNet()
	overlapped[4] = layers.MaxPool2d{Size: 3, Stride: 2, Padding: 1}
	for name, m := range map[string]*infer.Model{
		"weight":        freeze(retrained),
		"operation":     freeze(averaged),
		"attribute":     freeze(overlapped),
		"output":        must(model.Features("")),
		"preprocessing": fitted(vision.Pad),
	} {
		if must(m.Digest()) == want {
			t.Errorf("another %s leaves the digest as it was", name)
		}
	}
}

// Users' index files would stop opening if this changed.
func TestDigestOfVersion1NeverChanges(t *testing.T) {
	const want = "f1969829310b97b3c35f47bc725c99ed85f5998bb7cdfd5fb895f97437f6bad5"
	if got := must(must(infer.Load("testdata/v1.quern")).Digest()); got != want {
		t.Errorf("the digest is %s, want %s", got, want)
	}
}

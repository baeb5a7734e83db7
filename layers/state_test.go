package layers_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/tensor"
)

func names(m layers.Module) string {
	return strings.Join(slices.Sorted(maps.Keys(layers.State(m))), " ")
}

func scalar() *autograd.Param { return autograd.NewParam(tensor.New()) }

type gain struct {
	layers.Identity
	G *autograd.Param
}

type everything struct {
	gain
	BN1, FCOut, RunningSum *autograd.Param
	Tagged                 gain          `quern:"other_name"`
	Skipped                layers.Module `quern:"-"`
	Absent                 layers.Module
	NilPointer             *layers.Linear
	List                   []layers.Module
	Table                  map[string]*gain
	Buffer                 *tensor.Tensor
	Self                   *everything
	Numbers                []float32

	alias layers.Module
	cache *tensor.Tensor
}

func TestNames(t *testing.T) {
	g := func() *gain { return &gain{G: scalar()} }
	m := &everything{
		gain: *g(), BN1: scalar(), FCOut: scalar(), RunningSum: scalar(), Tagged: *g(), Skipped: g(),
		List: []layers.Module{
			nil, g(), &layers.Named{Name: "own", Module: g()}, layers.Named{Module: layers.Sequential{g()}},
		},
		Table: map[string]*gain{"b": g(), "a": g()}, Buffer: tensor.New(2), Numbers: []float32{1}, cache: tensor.New(2),
	}
	m.Self, m.alias = m, m.List[1]
	want := "bn1 buffer fc_out g list.0.g list.1.g list.own.g other_name.g running_sum table.a.g table.b.g"
	if got := names(m); got != want {
		t.Errorf("names = %s\nwant    %s", got, want)
	}
	if p := layers.Parameters(m); len(p) != 10 || p[0] != m.G || p[8] != m.Table["a"].G {
		t.Errorf("the %d parameters are not the ten in order of declaration", len(p))
	}
	if head := layers.Head(m); head != "table.b" {
		t.Errorf("head = %q", head)
	}
}

func TestNoParameterIsLostSilently(t *testing.T) {
	wantPanic(t, `"alias.0.g" of *layers_test.everything is behind an unexported field`, func() {
		layers.Parameters(&everything{alias: layers.Sequential{gain{G: scalar()}}})
	})
	type block struct {
		fc   *layers.Linear
		next *block
	}
	wantPanic(t, `"blocks.0.fc.weight" of`, func() {
		layers.Parameters(struct {
			layers.Identity
			blocks []block
		}{blocks: []block{{fc: layers.NewLinear(newRand(), 1, 1), next: new(block)}}})
	})
	byValue := &struct {
		layers.Identity
		G autograd.Param
	}{G: *scalar()}
	if p := layers.Parameters(byValue); len(p) != 1 || p[0] != &byValue.G || names(byValue) != "g" {
		t.Errorf("a parameter held by value gives %d parameters, named %s", len(p), names(byValue))
	}
	wantPanic(t, `two tensors named "1.g"`, func() {
		layers.State(layers.Sequential{layers.Named{Name: "1", Module: gain{G: scalar()}}, gain{G: scalar()}})
	})
}

// classifier has the layers "body.0", "body.1" and "body1", with every value set to v.
func classifier(classes int, v float32) layers.Module {
	rng := newRand()
	m := layers.Sequential{
		layers.Named{Name: "body", Module: layers.Sequential{layers.NewLinear(rng, 2, 3), layers.NewBatchNorm(3)}},
		layers.Named{Name: "body1", Module: layers.NewLinear(rng, 3, classes)},
	}
	for _, t := range layers.State(m) {
		t.CopyFrom(tensor.Full(v))
	}
	return m
}

// holding lists the tensors of m that start with v.
func holding(m layers.Module, v float32) string {
	state := layers.State(m)
	maps.DeleteFunc(state, func(_ string, t *tensor.Tensor) bool { return t.Data()[0] != v })
	return strings.Join(slices.Sorted(maps.Keys(state)), " ")
}

func TestLoadStateFromPyTorch(t *testing.T) {
	for _, prefix := range []string{"", "module.", "_orig_mod.", "module._orig_mod."} {
		file := tensors{prefix + "body.1.num_batches_tracked": tensor.New()}
		for name, value := range layers.State(classifier(4, 7)) {
			file[prefix+name] = value
		}
		m := classifier(4, 1)
		if err := layers.LoadState(m, file); err != nil || holding(m, 7) != names(m) {
			t.Errorf("prefix %q: error %v, loaded %s", prefix, err, holding(m, 7))
		}
		if len(file) != 9 {
			t.Errorf("prefix %q: the caller's map was changed", prefix)
		}
	}
	wrap := func(m layers.Module) layers.Module { return layers.Named{Name: "module", Module: m} }
	if err := layers.LoadState(wrap(classifier(4, 1)), layers.State(wrap(classifier(4, 7)))); err != nil {
		t.Errorf("a model with the prefix in its own names: %v", err)
	}
}

func TestFailedLoadListsAllAndChangesNothing(t *testing.T) {
	m, file := classifier(4, 1), layers.State(classifier(5, 7))
	file["a\nb"], file["head.num_batches_tracked"] = file["body.0.bias"], tensor.New()
	delete(file, "body.0.bias")
	file["body.1.running_var"] = nil
	want := `layers: the weights do not fit the model: ` +
		`2 misshapen: "body1.bias" is [5], want [4], "body1.weight" is [5 3], want [4 3]; ` +
		`2 missing: "body.0.bias", "body.1.running_var"; 2 extra: "a\nb", "head.num_batches_tracked"`
	if err := layers.LoadState(m, file); err == nil || err.Error() != want {
		t.Errorf("error = %v\nwant    %s", err, want)
	}
	if changed := holding(m, 7); changed != "" {
		t.Errorf("changed %s", changed)
	}
}

func TestLoadAllButTheHead(t *testing.T) {
	m, file := classifier(4, 1), layers.State(classifier(5, 7))
	if err := layers.LoadState(m, file, "bod"); err == nil || !strings.Contains(err.Error(), `no weights under "bod"`) {
		t.Errorf("error for a misspelt layer = %v", err)
	}
	if err := layers.LoadState(m, file, layers.Head(m)); err != nil || holding(m, 1) != "body1.bias body1.weight" {
		t.Errorf("error %v, kept %s", err, holding(m, 1))
	}
}

// The empty name would make LoadState skip the whole model.
func TestHeadMayBeOneParameter(t *testing.T) {
	m := struct {
		layers.Module
		Centres *autograd.Param
	}{classifier(4, 1), scalar()}
	if head := layers.Head(m); head != "centres" {
		t.Errorf("head = %q", head)
	}
	if head := layers.Head(layers.NewLinear(newRand(), 1, 1)); head != "" {
		t.Errorf("the head of a lone layer = %q", head)
	}
}

func TestSharedParameters(t *testing.T) {
	shared := gain{G: scalar()}
	m := layers.Sequential{shared, shared}
	if n := len(layers.Parameters(m)); n != 1 || names(m) != "0.g 1.g" {
		t.Errorf("%d parameters named %s, want one under both names", n, names(m))
	}
	if err := layers.LoadState(m, tensors{"1.g": tensor.Full(7)}); err != nil || shared.G.Value.At() != 7 {
		t.Errorf("loading by one name: error %v, value %v", err, shared.G.Value)
	}
}

func TestTrainOnly(t *testing.T) {
	m := classifier(4, 1)
	trained := func(except ...string) (changed []string) {
		t.Helper()
		if err := layers.TrainOnly(m, except...); err != nil {
			t.Fatal(err)
		}
		for _, p := range layers.Parameters(m) {
			p.ZeroGrad()
		}
		mean := layers.State(m)["body.1.running_mean"]
		before := mean.At(0)
		backward(m, tensor.Randn(newRand(), 5, 2), func(shape []int) *tensor.Tensor { return tensor.Full(1, shape...) })
		if mean.At(0) != before {
			changed = append(changed, "statistics")
		}
		for name, grad := range grads(m) {
			if grad != nil {
				changed = append(changed, name)
			}
		}
		slices.Sort(changed)
		return changed
	}
	for except, want := range map[string]string{
		"body1":         "body1.bias body1.weight",
		"body":          "body.0.bias body.0.weight body.1.bias body.1.weight statistics",
		"body.0.weight": "body.0.weight",
		"":              "body.0.bias body.0.weight body.1.bias body.1.weight body1.bias body1.weight statistics",
	} {
		if got := strings.Join(trained(except), " "); got != want {
			t.Errorf("all but %q frozen: trained %s, want %s", except, got, want)
		}
	}
	if err := layers.TrainOnly(m, "fc"); err == nil {
		t.Error("no error for a layer that is not there")
	}
}

package train

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/testing/grouptest"
	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/optim"
	"github.com/quern/quern/tensor"
)

// A call is one rank's arguments to Fit, and then its results.
type call struct {
	Config
	ctx context.Context
	net layers.Module
	set data.Dataset

	history History
	err     error
}

// together fits on each of size ranks what prepare sets up for it.
func together(t *testing.T, size int, prepare func(rank int, c *call)) []call {
	calls := make([]call, size)
	grouptest.Run(t, size, func(g *grouptest.Rank) {
		c := &calls[g.Rank()]
		c.ctx, c.net, c.set = t.Context(), newNet(), stripes(40, 1)
		prepare(g.Rank(), c)
		c.Group = g
		var m *Model
		if m, c.err = Fit(c.ctx, c.net, c.set, c.Config); m != nil {
			c.history = m.History
		}
	})
	return calls
}

// wantEqual checks that all ranks ended with the same bits, and returns the first.
func wantEqual(t *testing.T, calls []call) call {
	t.Helper()
	for rank, c := range calls {
		if !bytes.Equal(stateBytes(c.net), stateBytes(calls[0].net)) || !reflect.DeepEqual(c.history, calls[0].history) {
			t.Errorf("rank %d of %d has other weights or another history than rank 0", rank, len(calls))
		}
	}
	return calls[0]
}

// wantClose checks that two runs succeeded, and agree to 1e-4.
func wantClose(t *testing.T, got, want call) {
	t.Helper()
	if got.err != nil || want.err != nil || len(got.history) != len(want.history) {
		t.Fatalf("%d epochs (%v), want %d (%v)", len(got.history), got.err, len(want.history), want.err)
	}
	state := layers.State(got.net)
	for name, w := range layers.State(want.net) {
		if d := state[name].Sub(w).Abs().Max().At(); !(d <= 1e-4*w.Abs().Max().At()) {
			t.Errorf("%s is off by %v", name, d)
		}
	}
	near := func(a, b float64) bool { return math.Abs(a-b) <= 1e-4*math.Abs(b) }
	for i, w := range want.history {
		g := got.history[i]
		if !near(g.Loss, w.Loss) || g.Accuracy != w.Accuracy || !near(g.Validation.Loss, w.Validation.Loss) || g.Validation.Accuracy != w.Validation.Accuracy {
			t.Errorf("got %+v, %+v, want %+v, %+v", g, *g.Validation, w, *w.Validation)
		}
	}
}

// newPlain returns a network whose output for a sample depends on nothing else.
func newPlain(seed int) layers.Sequential {
	rng := rand.New(rand.NewPCG(uint64(seed), 0))
	return layers.Sequential{layers.NewConv2d(rng, 1, 2, 3, layers.ConvOptions{}), layers.Tanh{}, layers.Flatten{}, layers.NewLinear(rng, 2*4*4, 3)}
}

// plainConfig takes 20 steps on 40 samples, and each epoch's last batch has 4.
func plainConfig() Config {
	return Config{
		Epochs: 4, BatchSize: 9, Seed: 3, Augment: data.Augment{Pad: 1, Flip: true}, Validation: stripes(11, 2),
		Optimizer: optim.SGD{LR: 0.05, Momentum: 0.9, WeightDecay: 0.01}, Schedule: optim.Cosine,
	}
}

func TestRanksMatchOneProcess(t *testing.T) {
	samples := make([]float32, 40)
	for i := range samples {
		samples[i] = float32(i % 4 * i)
	}
	for name, change := range map[string]func(*call){
		"plain":              func(*call) {},
		"clipped":            func(c *call) { c.ClipNorm = 0.1 },
		"weights":            func(c *call) { c.ClassWeights, c.SampleWeights, c.Smoothing = []float32{0, 5, 0.1}, samples, 0.2 },
		"weightless batches": func(c *call) { c.ClassWeights, c.BatchSize, c.Epochs = []float32{0, 0, 1}, 4, 2 },
		"frozen":             func(c *call) { layers.Parameters(c.net)[0].Frozen = true },
		"tiny validation":    func(c *call) { c.Validation = stripes(2, 2) },
		"hooks": func(c *call) {
			c.Sampler = fixedBatches{{5}, {1, 2, 3, 4, 5, 6, 7}, {9, 9, 30}}
			c.Transform = func(epoch int, b data.Batch) { b.X.CopyFrom(b.X.Scale(1 / float32(epoch))) }
			c.Loss = func(y autograd.Value, _ data.Batch) autograd.Value { return y.Shift(-1).Pow(2).Mean() }
		},
	} {
		if testing.Short() && name != "weights" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			prepare := func(rank int, c *call) {
				c.Config, c.net = plainConfig(), newPlain(rank) // rank 0's weights must prevail
				change(c)
			}
			want := together(t, 1, prepare)[0]
			for _, size := range []int{2, 3, 5} {
				wantClose(t, wantEqual(t, together(t, size, prepare)), want)
			}
		})
	}
}

// A picky model has a parameter that only a batch with sample 0 uses, and a buffer that never moves.
type picky struct {
	layers.Sequential
	Rare     *autograd.Param
	Constant *tensor.Tensor
}

func TestParametersWithoutGradients(t *testing.T) {
	prepare := func(_ int, c *call) {
		net := picky{newPlain(0), autograd.NewParam(tensor.Full(1, 1)), tensor.From([]float32{0.1, 0.7, 1e-3, 3}, 2, 2).Permute(1, 0)}
		c.Config, c.net = plainConfig(), net
		c.Loss = func(y autograd.Value, b data.Batch) autograd.Value {
			loss := autograd.CrossEntropy(y, b.Labels)
			if !y.Tape().NoGrad && slices.Contains(b.Indices, 0) {
				loss = loss.Add(y.Tape().Param(net.Rare).Pow(2).Sum().Scale(1 / float32(len(b.Indices))))
			}
			return loss
		}
	}
	got, want := wantEqual(t, together(t, 3, prepare)), together(t, 1, prepare)[0]
	wantClose(t, got, want)
	if g, w := got.net.(picky), want.net.(picky); g.Rare.Value.At(0) == 1 || !slices.Equal(g.Constant.Clone().Data(), w.Constant.Clone().Data()) {
		t.Errorf("the rare parameter is %v, and the constant %v", g.Rare.Value, g.Constant)
	}
}

func TestRunningStatisticsAreCombined(t *testing.T) {
	// Three ranks take 2 and 3 samples and none, and a part of one sample would be an error.
	x := tensor.From([]float32{1, 3, 10, 20, 30}, 5, 1)
	c := wantEqual(t, together(t, 3, func(_ int, c *call) {
		c.net, c.set = layers.NewBatchNorm(1), must.Get(data.FromTensor(x, nil, nil))
		c.Sampler, c.Loss = fixedBatches{{0, 1, 2, 3, 4}}, func(y autograd.Value, _ data.Batch) autograd.Value { return y.Mean() }
		c.OnEpoch = func(Epoch) error { return errOther } // before they are measured afresh
	}))
	norm := c.net.(*layers.BatchNorm)
	mean, variance := 0.1*64/5, 0.9+0.1*(2*2+3*100)/5
	if !errors.Is(c.err, errOther) || math.Abs(float64(norm.RunningMean.At(0))-mean) > 1e-5 || math.Abs(float64(norm.RunningVar.At(0))-variance) > 1e-5 {
		t.Errorf("mean %v and variance %v (%v), want %v and %v", norm.RunningMean, norm.RunningVar, c.err, mean, variance)
	}
}

func TestEachRankHasItsOwnSamplesAndDropout(t *testing.T) {
	var draws [2]uint64
	sets := [2]*counted{{Dataset: stripes(40, 1)}, {Dataset: stripes(40, 1)}}
	wantEqual(t, together(t, 2, func(rank int, c *call) {
		c.set = sets[rank]
		c.Loss = func(y autograd.Value, _ data.Batch) autograd.Value {
			draws[rank] = y.Tape().Rand().Uint64()
			return y.Mean()
		}
	}))
	// The fingerprint and the statistics each read all 40, and the last check 16.
	if a, b := sets[0].reads.Load(), sets[1].reads.Load(); a != 20+96 || b != 20+96 || draws[0] == draws[1] {
		t.Errorf("the ranks read %d and %d samples, and drew %v", a, b, draws)
	}
}

func TestRanksMustBeAlike(t *testing.T) {
	for want, change := range map[string]func(*call){
		"the seed was unset and is now 1, going from rank 0 to rank 2": func(c *call) { c.Seed = 1 },
		"the training set was 40 samples":                              func(c *call) { c.set = stripes(40, 2) },
		"the validation set was unset":                                 func(c *call) { c.Validation = c.set },
		"the model was 8 tensors":                                      func(c *call) { c.net = newLinear() },
		"cannot be negative":                                           func(c *call) { c.Epochs = -1 },
	} {
		for _, c := range together(t, 3, func(rank int, c *call) {
			if rank == 2 {
				change(c)
			}
		}) {
			must.Fail(t, c.err, want)
		}
	}
}

func TestTransferOnRanks(t *testing.T) {
	backbone := must.Get(infer.Freeze(newPlain(1)[:2], infer.Info{Shape: []int{1, 6, 6}}))
	config := Config{Epochs: 3, BatchSize: 8, Optimizer: optim.SGD{LR: 0.1}, Validation: stripes(2, 2)}
	outputs := func(c Config) *tensor.Tensor {
		return must.Get(Outputs(t.Context(), must.Get(Transfer(t.Context(), backbone, stripes(20, 1), c)), stripes(6, 3)))
	}
	want := outputs(config)
	grouptest.Run(t, 3, func(g *grouptest.Rank) {
		c := config
		c.Group = g
		if d := outputs(c).Sub(want).Abs().Max().At(); !(d <= 1e-4*want.Abs().Max().At()) {
			t.Errorf("rank %d's outputs are off by %v", g.Rank(), d)
		}
		_, err := Transfer(t.Context(), backbone, stripes(20, uint64(g.Rank())), c)
		must.Fail(t, err, "the ranks differ: the training set")
	})
}

package bench

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/models"
	"github.com/quern/quern/optim"
	"github.com/quern/quern/quantize"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/train"
)

// A network is a new model, with a batch of noise in NCHW order.
type network struct {
	name      string
	module    layers.Module
	batch     data.Batch
	precision autograd.Precision
	loss      train.Loss // nil for cross-entropy
}

// newNetwork builds a workload such as "resnet20/b128" or "resnet20/b128/mixed".
func newNetwork(tb testing.TB, workload string) *network {
	workload, mixed := strings.CutSuffix(workload, "/mixed")
	name, size, _ := strings.Cut(workload, "/b")
	batch, err := strconv.Atoi(size)
	if err != nil {
		tb.Fatal(err)
	}
	model, channels, side, outputs := name, 3, 224, 1000
	switch name {
	case "mlp", "cnn":
		channels, side, outputs = 1, 28, 10
	case "resnet20", "widenet":
		side, outputs = 32, 10
	case "triplet21":
		side, outputs = 32, 32
	case "vit_s16":
		model = "vit_small_patch16_224"
	}
	rng := rand.New(rand.NewPCG(1, 2))
	n := &network{name: name, batch: data.Batch{X: tensor.Randn(rng, batch, channels, side, side)}}
	if n.module, err = models.New(model, rng, []int{channels, side, side}, outputs); err != nil {
		tb.Fatal(err)
	}
	for _, p := range layers.Parameters(n.module) {
		p.LRScale = 0 // the peers have one rate
	}
	if mixed {
		n.precision = autograd.Mixed
	}
	if name == "mlp" {
		n.batch.X = n.batch.X.Reshape(batch, side*side)
	}
	for range batch {
		n.batch.Labels = append(n.batch.Labels, rng.IntN(10))
	}
	return n
}

// training returns the step that train.Fit takes, which returns the loss.
func (n *network) training(tb testing.TB) func() float64 {
	var rule optim.Rule = optim.SGD{LR: 1e-3, Momentum: 0.9, WeightDecay: 1e-4}
	if n.name == "mlp" || n.name == "cnn" || n.name == "vit_s16" {
		rule = optim.Adam{LR: 1e-5}
	}
	stepper := train.Stepper{Model: n.module, Optimizer: optim.New(layers.Parameters(n.module), rule), Loss: n.loss, Precision: n.precision}
	return func() float64 {
		loss, err := stepper.Step(n.batch)
		if err != nil {
			tb.Fatal(err)
		}
		return loss
	}
}

// samples returns so many of the network's shape.
func (n *network) samples(count int) *tensor.Tensor {
	return tensor.Randn(rand.New(rand.NewPCG(3, 4)), append([]int{count}, n.batch.X.Shape()[1:]...)...)
}

func (n *network) frozen(tb testing.TB) *infer.Model {
	n.settle(n.samples(2))
	model, err := infer.Freeze(n.module, infer.Info{Shape: n.batch.X.Shape()[1:]})
	if err == nil {
		model, err = model.WithPrecision(n.precision)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return model
}

// quantized returns the frozen model with every layer in 8 bits.
func (n *network) quantized(tb testing.TB) *infer.Model {
	samples, err := data.FromTensor(n.samples(20), nil, nil)
	if err != nil {
		tb.Fatal(err)
	}
	model, _, err := quantize.Int8(tb.Context(), n.frozen(tb), samples, quantize.Options{Tolerance: math.Inf(1)})
	if err != nil {
		tb.Fatal(err)
	}
	return model
}

// serving saves and loads a model, and returns a call that runs it on the batch.
func (n *network) serving(tb testing.TB, frozen *infer.Model) func() *tensor.Tensor {
	var file bytes.Buffer
	if err := frozen.Write(&file); err != nil {
		tb.Fatal(err)
	}
	model, err := infer.LoadBytes(file.Bytes())
	if err != nil {
		tb.Fatal(err)
	}
	ctx := context.Background()
	return func() *tensor.Tensor {
		outputs, err := model.Run(ctx, n.batch.X)
		if err != nil {
			tb.Fatal(err)
		}
		return outputs[0]
	}
}

// settle makes x's statistics batch norm's, which keeps activations in a realistic range.
func (n *network) settle(x *tensor.Tensor) {
	state := layers.State(n.module)
	for name, t := range state {
		if strings.Contains(name, "running_") {
			clear(t.Data())
		}
	}
	tape := autograd.NewTape()
	tape.NoGrad = true
	n.module.Forward(tape.Input(x), true)
	// From zero, one pass leaves the momentum times the batch's statistics.
	for name, t := range state {
		if strings.Contains(name, "running_") {
			t.CopyFrom(t.Scale(1 / layers.NewBatchNorm(1).Momentum))
		}
	}
}

func trainingWork(b *testing.B, workload string) work {
	n := newNetwork(b, workload)
	step := n.training(b)
	return work{do: func() { step() }, images: len(n.batch.Labels)}
}

// BenchmarkTrainMemory is exact only as the process's first benchmark: workers keep their scratch memory.
func BenchmarkTrainMemory(b *testing.B) {
	for _, name := range workloads("TrainMemory") {
		measure(b, name, func(b *testing.B) work {
			debug.FreeOSMemory()
			// This restarts the high-water mark.
			if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
				b.Skip("needs Linux:", err)
			}
			idle, w := resident(b, "VmRSS"), trainingWork(b, name)
			for range 5 {
				w.do()
			}
			w.memory = resident(b, "VmHWM") - idle
			return w
		})
	}
}

func resident(b *testing.B, field string) (size float64) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		b.Fatal(err)
	}
	_, value, _ := strings.Cut(string(status), field+":")
	if _, err := fmt.Sscan(value, &size); err != nil {
		b.Fatal(err)
	}
	return 1024 * size
}

func BenchmarkTrainStep(b *testing.B) {
	for _, name := range workloads("TrainStep") {
		measure(b, name, func(b *testing.B) work { return trainingWork(b, name) })
	}
}

// BenchmarkBatchSize shows whether a step's time is linear in the batch: images/s is then constant.
func BenchmarkBatchSize(b *testing.B) {
	for _, network := range []string{"cnn", "resnet20"} {
		for _, batch := range []int{32, 64, 96, 128, 192, 256, 320} {
			name := fmt.Sprintf("%s/b%d", network, batch)
			measure(b, name, func(b *testing.B) work { return trainingWork(b, name) })
		}
	}
}

func BenchmarkInfer(b *testing.B) { inference(b, "Infer", (*network).frozen) }
func BenchmarkInt8(b *testing.B)  { inference(b, "Int8", (*network).quantized) }

func inference(b *testing.B, family string, model func(*network, testing.TB) *infer.Model) {
	for _, name := range workloads(family) {
		measure(b, name, func(b *testing.B) work {
			n := newNetwork(b, name)
			run := n.serving(b, model(n, b))
			return work{do: func() { run() }, images: len(n.batch.Labels)}
		})
	}
}

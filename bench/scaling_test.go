package bench

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/data"
	"github.com/quern/quern/internal/metal/parallel"
	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/recipe"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/train"
)

var (
	explain  = flag.Int("scaling.loops", 0, "list the loops of the prediction for 1, 2, 16 or 64 cores, or if negative for each")
	loopCost = flag.Duration("scaling.cost", 800*time.Nanosecond, "the cost of starting and ending a loop on two threads; each doubling adds half of it")
	effort   = flag.Duration("scaling.time", 30*time.Second, "the time after which a Scaling workload starts no more rounds")
)

// wakeCost is added after a serial stretch that is long enough for the workers to park.
const wakeCost = 50 * time.Microsecond

// enoughRounds are for steady times. A loop ends with the longest of its tasks, so noise in them lowers the prediction.
const enoughRounds = 30

var scalingWorkloads = []string{
	"Infer/resnet18/b1", "Infer/resnet18/b1/mixed", "Int8/resnet18/b1",
	"Infer/resnet50/b1", "Infer/resnet50/b1/mixed", "Int8/resnet50/b1",
	"Infer/mobilenetv2/b1", "Infer/mobilenetv2/b1/mixed", "Int8/mobilenetv2/b1",
	"TrainStep/resnet20/b128", "TrainStep/resnet20/b128/mixed",
	"TrainStep/resnet18/b16", "TrainStep/resnet18/b16/mixed",
	"Train/resnet20/b128/mixed",
}

// BenchmarkScaling predicts the speed-up on 2, 16 and 64 cores (x2, x16, x64), and measures it
// on as many as there are (real-x2 and so on). docs/cores.md has the method.
func BenchmarkScaling(b *testing.B) {
	for _, name := range scalingWorkloads {
		b.Run(name, func(b *testing.B) {
			if strings.Count(flag.Lookup("test.bench").Value.String(), "/") > strings.Count(b.Name(), "/") {
				return // as in measure
			}
			do, twin := scalingWork(b, name, false), scalingWork(b, name, true)
			for b.Loop() {
				scale(b, do, twin)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func scalingWork(b *testing.B, name string, rehearsed bool) func() {
	family, workload, _ := strings.Cut(name, "/")
	n := newNetwork(b, workload)
	n.loss = func(logits autograd.Value, batch data.Batch) autograd.Value {
		return hide.Apply(autograd.CrossEntropy(logits, batch.Labels))
	}
	switch family {
	case "TrainStep":
		step := n.training(b)
		return func() { step() }
	case "Train":
		run := n.command(b.Context())
		return func() {
			if err := run(); err != nil && !rehearsed { // Fit finds a rehearsal's rubbish when its steps are done
				b.Fatal(err)
			}
		}
	}
	model := n.frozen
	if family == "Int8" {
		model = n.quantized
	}
	run := n.serving(b, model(b))
	return func() { run() }
}

// hide gives zero for a loss, and passes its gradient on. A rehearsal's step would otherwise end at a NaN.
var hide = autograd.Op{
	Forward:  func([]*tensor.Tensor) *tensor.Tensor { return tensor.New() },
	Backward: func(_ []*tensor.Tensor, _, grad *tensor.Tensor) []*tensor.Tensor { return []*tensor.Tensor{grad} },
}

// command returns what "quern train" does with images in memory: an epoch of the usual recipe, with
// its loading and augmentation, and then batch norm's statistics, validation, freezing and the test.
func (n *network) command(ctx context.Context) func() error {
	const steps = 8
	batch := len(n.batch.Labels)
	set := must.Get(data.FromTensor(n.samples(steps*batch), slices.Repeat(n.batch.Labels, steps), nil))
	r := recipe.Usual(recipe.Options{Model: n.name, BatchSize: batch}, true)
	r.Epochs, r.Precision = 1, n.precision
	config := must.Get(r.Config(set, 1))
	config.Validation, config.Loss = data.Slice(set, 0, batch), n.loss
	return func() error {
		trained, err := train.Fit(ctx, n.module, set, config)
		if err == nil {
			_, err = train.Evaluate(ctx, must.Get(trained.Freeze()), data.Slice(set, 0, 2*batch))
		}
		return err
	}
}

// scale takes every thread count in turns, so that a machine's changes of pace affect all alike.
// The twin is the same work in memory of its own.
func scale(b *testing.B, do, twin func()) {
	cores := parallel.Cores()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	recorded, measured := map[int][][]parallel.Loop{}, map[int][]time.Duration{}
	for round, start := 0, time.Now(); round < 3 || round < enoughRounds && time.Since(start) < *effort; round++ {
		runtime.GC() // or the records would push each call's few allocations onto pages never touched
		for _, n := range []int{1, 2, 16, 64} {
			recorded[n] = append(recorded[n], record(n, do, twin, round == 0))
		}
		for n := 1; cores > 1; n = min(2*n, cores) {
			runtime.GOMAXPROCS(n)
			for i, start := 0, time.Now(); i < 3 && time.Since(start) < time.Second; i++ {
				measured[n] = append(measured[n], timed(do))
			}
			if n == cores {
				break
			}
		}
	}
	one := predict(typical(b, recorded[1]))
	for _, n := range []int{1, 2, 16, 64} {
		loops := typical(b, recorded[n])
		if n > 1 {
			b.ReportMetric(one.Seconds()/predict(loops).Seconds(), fmt.Sprint("x", n))
		}
		if n == *explain || *explain < 0 {
			list(loops)
		}
	}
	for _, n := range slices.Sorted(maps.Keys(measured)) {
		if n > 1 {
			// The prediction leaves out whatever disturbs a task, and a whole run seldom escapes it all.
			b.ReportMetric(slices.Min(measured[1]).Seconds()/slices.Min(measured[n]).Seconds(), fmt.Sprint("real-x", n))
		}
	}
	var shared, private int
	for _, l := range recorded[64][0] {
		shared, private = max(shared, l.Shared), max(private, l.Private)
	}
	b.ReportMetric(float64(shared)/(1<<18), "MiB-shared")
	b.ReportMetric(float64(private)/(1<<18), "MiB-a-thread")
	b.ReportMetric(1e3*one.Seconds(), "ms-on-one")
}

// record times do's tasks, and then the serial stretches and each loop's first task in a rehearsal of the twin.
func record(threads int, do, twin func(), first bool) []parallel.Loop {
	warm := func(run func(int, func()) []parallel.Loop, f func()) (loops []parallel.Loop) {
		if timed(func() { loops = run(threads, f) }) < 50*time.Millisecond || first {
			loops = run(threads, f)
		}
		return loops
	}
	loops := warm(parallel.Record, do)
	if threads > 1 {
		for i, l := range warm(parallel.Rehearse, twin) {
			if l.Job != loops[i].Job {
				break
			}
			if loops[i].Before = l.Before; len(l.Tasks) > 0 {
				loops[i].Tasks[0] = min(loops[i].Tasks[0], l.Tasks[0]) // rubbish can overflow, which 16 bits take long over
			}
		}
	}
	return loops
}

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

// quartile returns the lower one, since other work on the machine only ever adds time.
func quartile(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[(len(times)-1)/4]
}

// typical gives each task and serial stretch its quartile over the runs. An interrupt
// would otherwise be taken for a long task, which 63 cores wait for.
func typical(tb testing.TB, runs [][]parallel.Loop) []parallel.Loop {
	loops, times := runs[0], make([]time.Duration, len(runs))
	for _, run := range runs {
		if !slices.EqualFunc(run, loops, func(a, b parallel.Loop) bool { return len(a.Tasks) == len(b.Tasks) }) {
			tb.Fatal("the runs have different loops")
		}
	}
	over := func(time func(run []parallel.Loop) time.Duration) time.Duration {
		for i, run := range runs {
			times[i] = time(run)
		}
		return quartile(times)
	}
	for i := range loops {
		loops[i].Before = over(func(run []parallel.Loop) time.Duration { return run[i].Before })
		for t := range loops[i].Tasks {
			loops[i].Tasks[t] = over(func(run []parallel.Loop) time.Duration { return run[i].Tasks[t] })
		}
	}
	return loops
}

// predict returns the time that the loops would take, each on its threads.
func predict(loops []parallel.Loop) (total time.Duration) {
	var idle time.Duration // of the workers
	for _, l := range loops {
		took := schedule(l)
		total, idle = total+l.Before+took, idle+l.Before
		if l.Threads <= 1 {
			idle += took
			continue
		}
		if idle > parallel.SpinInCall || idle > parallel.SpinIdle && !l.InCall {
			total += wakeCost
		}
		idle = 0
	}
	return total
}

// schedule returns a loop's time when threads claim tasks as the pool's do: from
// a share of their own, and then from the shares after it.
func schedule(l parallel.Loop) time.Duration {
	n := max(l.Threads, 1)
	clocks, shares := make([]time.Duration, n), make([][]time.Duration, n)
	for t := range shares {
		shares[t] = l.Tasks[len(l.Tasks)*t/n : len(l.Tasks)*(t+1)/n]
	}
	for range l.Tasks {
		thread := slices.Index(clocks, slices.Min(clocks))
		from := thread
		for len(shares[from]) == 0 {
			from = (from + 1) % n
		}
		clocks[thread] += shares[from][0]
		shares[from] = shares[from][1:]
	}
	if n == 1 {
		return clocks[0]
	}
	return slices.Max(clocks) + time.Duration(math.Log2(float64(2*n))*float64(*loopCost/2))
}

// list prints the loops, and then the sums for each kind.
func list(loops []parallel.Loop) {
	type row struct {
		name               string
		tasks              int
		serial, work, took time.Duration
	}
	var rows []row
	kinds := map[string]row{}
	for _, l := range loops {
		r := row{fmt.Sprint(l.Job), len(l.Tasks), l.Before, schedule(parallel.Loop{Tasks: l.Tasks}), schedule(l)}
		k := kinds[r.name]
		rows, kinds[r.name] = append(rows, r), row{"all " + r.name, k.tasks + r.tasks, k.serial + r.serial, k.work + r.work, k.took + r.took}
	}
	sums := slices.SortedFunc(maps.Values(kinds), func(a, b row) int { return cmp.Compare(b.serial+b.took, a.serial+a.took) })
	for _, r := range append(rows, sums...) {
		fmt.Printf("%-32.32s %6d tasks %8.1f µs before %9.1f of work %8.1f taken\n", r.name, r.tasks, 1e6*r.serial.Seconds(), 1e6*r.work.Seconds(), 1e6*r.took.Seconds())
	}
}

func TestPredict(t *testing.T) {
	const ms = time.Millisecond
	loops := []parallel.Loop{
		// The second thread does its two tasks, and then the first one's last.
		{Threads: 2, Tasks: []time.Duration{5 * ms, 4 * ms, ms, ms}},
		{Threads: 1, Tasks: []time.Duration{ms, ms}},
		{Threads: 4, Tasks: []time.Duration{ms, ms, ms, 3 * ms}},
		{Before: ms},
	}
	if got, want := predict(loops), 6*ms+*loopCost+2*ms+wakeCost+3*ms+*loopCost*3/2+ms; got != want {
		t.Errorf("predicted %v, want %v", got, want)
	}
}

// BenchmarkLoop measures what starting and ending a loop on all threads costs.
func BenchmarkLoop(b *testing.B) {
	var r parallel.Runner
	r.Enter()
	defer r.Leave()
	const task = 2 * time.Microsecond // long enough for every thread to come
	wait := func(int) {
		for start := time.Now(); time.Since(start) < task; { //nolint:revive // it spins
		}
	}
	const loops = 100
	threads, costs := r.Threads(), []time.Duration(nil)
	for b.Loop() {
		alone := timed(func() { parallel.Each(&parallel.Runner{Limit: 1}, loops, wait) })
		together := timed(func() {
			for range loops {
				parallel.Each(&r, threads, wait)
			}
		})
		costs = append(costs, (together-alone)/loops)
	}
	slices.Sort(costs)
	b.ReportMetric(float64(costs[len(costs)/2]), "ns/op")
}

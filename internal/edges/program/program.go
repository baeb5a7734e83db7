// Package program holds what the examples and the experiments share, and none is about:
// the four common flags, the choice of data, the output, and the handling of Ctrl-C.
package program

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/quern/quern/data"
	"github.com/quern/quern/data/sample"
	"github.com/quern/quern/report"
	"github.com/quern/quern/train"
)

// A Run is one run of a program: the flags that all take, and where its progress goes.
type Run struct {
	Data, Out string
	Seed      uint64
	JSON      bool

	Log      io.Writer
	progress *report.Progress
}

// Main parses the command line, calls run, and prints its result as text or as JSON.
func Main[Result fmt.Stringer](run func(context.Context, *Run) Result) {
	r := &Run{Log: os.Stderr}
	r.Parse(flag.CommandLine, os.Args[1:])
	err := Try(func() {
		Check(os.MkdirAll(filepath.Clean(r.Out), 0o777)) // before the work, so that a bad folder costs nothing
		result := run(Context(), r)
		if r.clear(); r.JSON {
			Check(json.NewEncoder(os.Stdout).Encode(result))
		} else {
			Must(fmt.Print(result))
		}
	})
	r.clear()
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	Exit(err)
}

// Parse adds the common flags to set. It exits on a bad flag, or an argument that is no flag.
func (r *Run) Parse(set *flag.FlagSet, args []string) {
	set.StringVar(&r.Data, "data", "", "path of the data (default: the built-in sample of Fashion-MNIST)")
	set.StringVar(&r.Out, "out", "", "folder for what the run makes: models, plots, and checkpoints to resume from")
	set.Uint64Var(&r.Seed, "seed", 0, "seed of everything random")
	set.BoolVar(&r.JSON, "json", false, "print the result as JSON")
	_ = set.Parse(args) // every set here is flag.ExitOnError
	if set.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "unexpected argument %q: data is given with -data\n", set.Arg(0))
		os.Exit(2)
	}
}

// Open opens -data, or else the built-in sample, and logs its notes.
func (r *Run) Open(ctx context.Context, opts data.Options) (sets *data.Sets, err error) {
	if opts.Seed = r.Seed; r.Data == "" {
		sets, err = sample.Open(ctx, opts)
	} else {
		sets, err = data.Open(ctx, r.Data, opts)
	}
	if err != nil {
		return nil, err
	}
	for _, note := range sets.Notes {
		r.Logf("%s", note)
	}
	return sets, nil
}

// Path returns the path of a file in -out, or "" if there is no -out.
func (r *Run) Path(name string) string {
	if r.Out == "" {
		return ""
	}
	return filepath.Join(r.Out, name)
}

// Logf writes a line of progress.
func (r *Run) Logf(format string, args ...any) {
	r.clear()
	_, _ = fmt.Fprintf(r.Log, format+"\n", args...)
}

// OnStep is the callback of [train.Config] that shows progress, for one network after another.
func (r *Run) OnStep(p train.Progress) error {
	if r.progress == nil || p.Step == 1 {
		r.clear()
		r.progress = report.NewProgress(r.Log)
	}
	return r.progress.Step(p)
}

// OnEpoch is the callback that goes with OnStep, to write a line for each epoch.
func (r *Run) OnEpoch(e train.Epoch) error {
	if r.progress == nil { // resumed at the end of an epoch
		r.progress = report.NewProgress(r.Log)
	}
	return r.progress.Epoch(e)
}

func (r *Run) clear() {
	if r.progress != nil {
		r.progress.Clear()
	}
}

// Accuracy returns the share of answers that equal their labels.
func Accuracy(answers, labels []int) float64 {
	right := 0
	for i, label := range labels {
		if answers[i] == label {
			right++
		}
	}
	return float64(right) / float64(len(labels))
}

// Percent returns a share in percent, without the noise of binary fractions.
func Percent(share float64) float64 { return math.Round(share*1e8) / 1e6 }

// Context returns a context that Ctrl-C or SIGTERM cancels. A second signal ends the
// program at once, without waiting for a checkpoint.
func Context() context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx
}

// Exit ends the program with the error's one line, if there is one.
func Exit(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

type failure struct{ error }

// Check gives up the run on an error. These programs can do nothing about one but report it,
// and read better without the plumbing. Main or Try gets the error, after deferred calls have run.
func Check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// Failf is Check for a new error.
func Failf(format string, args ...any) { Check(fmt.Errorf(format, args...)) }

// Must is Check for a call that also returns a value.
func Must[T any](v T, err error) T {
	Check(err)
	return v
}

// Try returns the error with which Check ended f, if it did.
func Try(f func()) (err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case failure:
			err = p.error
		default:
			panic(p)
		}
	}()
	f()
	return nil
}

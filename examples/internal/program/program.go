// Package program holds what the example programs share, and none is about: the four
// common flags, the choice of data, and the handling of Ctrl-C.
package program

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/quern/quern/data"
	"github.com/quern/quern/data/sample"
)

// Flags are those that every example takes.
type Flags struct {
	Data, Out string
	Seed      uint64
	JSON      bool
}

// NewSet returns a flag set that fills in f. out says what the output folder receives.
func (f *Flags) NewSet(name, out string) *flag.FlagSet {
	set := flag.NewFlagSet(name, flag.ExitOnError)
	set.StringVar(&f.Data, "data", "", "labelled images (default: the built-in sample of Fashion-MNIST)")
	set.StringVar(&f.Out, "out", "", "folder for "+out)
	set.Uint64Var(&f.Seed, "seed", 0, "seed of everything random")
	set.BoolVar(&f.JSON, "json", false, "print the result as JSON")
	return set
}

// Parse exits on a bad flag, or on an argument that is no flag.
func Parse(set *flag.FlagSet, args []string) {
	_ = set.Parse(args) // it exits on an error
	if set.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "unexpected argument %q: data is given with -data\n", set.Arg(0))
		os.Exit(2)
	}
}

// Open opens -data, or else the built-in sample, and writes its notes to log.
func (f Flags) Open(ctx context.Context, opts data.Options, log io.Writer) (sets *data.Sets, err error) {
	if opts.Seed = f.Seed; f.Data == "" {
		sets, err = sample.Open(ctx, opts)
	} else {
		sets, err = data.Open(ctx, f.Data, opts)
	}
	if err != nil {
		return nil, err
	}
	for _, note := range sets.Notes {
		_, _ = fmt.Fprintln(log, note)
	}
	return sets, nil
}

// Context returns a context that Ctrl-C or SIGTERM cancels. A second signal ends the
// program at once, without waiting for a checkpoint.
func Context() context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx
}

// Check exits with the error's one line, if there is one.
func Check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/quern/quern/train"
)

type checkpointFlags struct {
	Checkpoint string `placeholder:"FILE" help:"Keep the run's state in this file. By default it is the --out name plus .ckpt, or quern.ckpt, and is removed on success."`
	Resume     bool   `help:"Continue from the checkpoint. Repeat the other flags as they were."`

	path string // in use; empty if there is none
}

// choose settles the checkpoint's name, and checks it against the run's other files.
func (f *checkpointFlags) choose(c *console, out string, inputs ...string) error {
	f.path = cmp.Or(f.Checkpoint, cmp.Or(out, "quern")+".ckpt")
	if !f.Resume && (hasExt(f.path, ".quern") || isONNX(f.path)) {
		return fmt.Errorf("--checkpoint keeps a run's state, not a model: use --out for %s", f.path)
	}
	if _, err := os.Stat(f.path); f.Resume && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot resume: there is no checkpoint %s", f.path)
	}
	err := checkOutput(f.path, append(inputs, out)...)
	if err != nil && f.Checkpoint == "" && out == "" && !f.Resume {
		// No file was asked for, so a read-only folder is no reason to refuse.
		c.note("training without a checkpoint: %v", err)
		f.path, err = "", nil
	}
	return err
}

// attach makes config use the checkpoint. One that a forgotten --resume would cost is set aside.
func (f *checkpointFlags) attach(c *console, config *train.Config) error {
	config.Checkpoint, config.Resume = f.path, f.Resume
	if f.Resume {
		c.note("resuming from %s", f.path)
	}
	if f.Resume || f.path == "" {
		return nil
	}
	old := f.path + ".old"
	for n := 2; hasContents(old); n++ {
		old = fmt.Sprintf("%s.old%d", f.path, n)
	}
	err := os.Rename(f.path, old)
	if err == nil {
		c.note("starting afresh without --resume: the earlier checkpoint is now %s", old)
	}
	return unlessMissing(err)
}

// advise tells the console what to say if the run turns out to have been interrupted.
func (f *checkpointFlags) advise(c *console) {
	if _, err := os.Stat(f.path); err == nil {
		c.afterInterrupt = fmt.Sprintf(": the run is saved in %s; repeat the command with --resume to continue", f.path)
	}
}

// finish removes a checkpoint that the user did not name.
func (f *checkpointFlags) finish() error {
	if f.Checkpoint != "" || f.path == "" {
		return nil
	}
	return unlessMissing(os.Remove(f.path))
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

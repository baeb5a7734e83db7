package ensemble

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/tensor/tensorio"
	"github.com/quern/quern/train"
)

// resumable returns settings with an empty checkpoint, and the count of the steps they take.
func resumable(t *testing.T, method Method) (Config, *int) {
	c, steps := quick(method), new(int)
	c.Train.Checkpoint, c.Train.Resume = filepath.Join(t.TempDir(), "run"), true
	c.Train.OnStep = func(train.Progress) error { *steps++; return nil }
	return c, steps
}

func TestResume(t *testing.T) {
	for _, method := range methods {
		want := must.Get(members(t.Context(), small, blobs(1), quick(method)))
		c, _ := resumable(t, method)
		steps := 0
		// Within the first member, at its last step, and within the second and the third.
		for _, at := range []int{2, 6, 10, 13} {
			ctx, cancel := context.WithCancel(t.Context())
			c.Train.OnStep = func(train.Progress) error {
				if steps++; steps == at {
					cancel()
				}
				return nil
			}
			e, err := members(ctx, small, blobs(1), c)
			cancel()
			if !errors.Is(err, context.Canceled) || !same(e, want[:(at-1)/6]) {
				t.Fatalf("%s cancelled at step %d: %d members, %v", method, at, len(e), err)
			}
		}
		for range 2 { // the second time, nothing is left
			if e := must.Get(members(t.Context(), small, blobs(1), c)); !same(e, want) || steps != 18 {
				t.Errorf("%s: after %d steps of 18, same result: %v", method, steps, same(e, want))
			}
		}
	}
}

func TestStopAndExtend(t *testing.T) {
	want := must.Get(members(t.Context(), small, blobs(1), quick("")))
	c, steps := resumable(t, "")
	check := func(c Config, count, total int) {
		t.Helper()
		if e := must.Get(members(t.Context(), small, blobs(1), c)); !same(e, want[:count]) || *steps != total {
			t.Errorf("got %d members after %d steps, want the first %d after %d", len(e), *steps, count, total)
		}
	}
	afterMember, afterEpoch, two := c, c, c
	afterMember.OnMember = func(Members) error { return train.Stop }
	afterEpoch.Train.OnEpoch = func(train.Epoch) error { return train.Stop }
	two.Members = 2
	check(afterMember, 1, 6)
	check(afterEpoch, 1, 9)
	check(two, 2, 12)
	check(c, 3, 18)
	check(two, 2, 18)
	check(c, 3, 18)
}

func TestMethodsShareTheFirstMember(t *testing.T) {
	first, _ := resumable(t, Average)
	first.Members = 1
	must.Get(members(t.Context(), small, blobs(1), first))
	file := must.Get(os.ReadFile(filepath.Join(first.Train.Checkpoint, "member-1.ckpt")))
	for _, method := range []Method{ClassBoost, SampleBoost} {
		c, steps := resumable(t, method)
		c.Train.Checkpoint = t.TempDir()
		if err := os.WriteFile(filepath.Join(c.Train.Checkpoint, "member-1.ckpt"), file, 0o666); err != nil {
			t.Fatal(err)
		}
		if e := must.Get(members(t.Context(), small, blobs(1), c)); *steps != 12 || !same(e, must.Get(members(t.Context(), small, blobs(1), quick(method)))) {
			t.Errorf("%s took %d steps, want 12 and the usual result", method, *steps)
		}
	}
}

// The file is never to be written again: users have files like it.
func TestVersion1Loads(t *testing.T) {
	var rec record
	must.Get(recordFormat.Load("testdata/version1.ckpt", &rec, 0))
	if rec.Settings["the method"] != "sample" || len(rec.Members) != 3 || len(rec.Members[2].ClassErrors) != 3 || len(rec.Members[2].Missed) == 0 {
		t.Errorf("got %+v", rec)
	}
}

func TestResumeRefuses(t *testing.T) {
	saved, steps := resumable(t, "")
	saved.Members = 2
	want := must.Get(members(t.Context(), small, blobs(1), saved))
	for text, change := range map[string]func(*Config){
		"holds an earlier run":       func(c *Config) { c.Train.Resume = false },
		"method was class":           func(c *Config) { c.Method = Average },
		"mu was 0.7 and is now 0.5":  func(c *Config) { c.Mu = 0.5 },
		"rule was paper":             func(c *Config) { c.Rule = CodeRule },
		"HardErrors was false":       func(c *Config) { c.HardErrors = true },
		"the validation set was":     func(c *Config) { c.Train.Validation = blobs(3) },
		"seed was 7 and is now 8":    func(c *Config) { c.Train.Seed++ },
		"epochs was 2 and is now 10": func(c *Config) { c.Train.Epochs = 10 },
	} {
		c := saved
		change(&c)
		_, err := members(t.Context(), small, blobs(1), c)
		must.Fail(t, err, text)
	}
	_, err := members(t.Context(), small, blobs(3), saved)
	must.Fail(t, err, "the training set was")

	path := filepath.Join(saved.Train.Checkpoint, recordName)
	file := must.Get(os.ReadFile(path))
	write := func(b []byte) error { return os.WriteFile(path, b, 0o666) }
	for text, damage := range map[string]func() error{
		"cannot resume":    func() error { return write(file[:len(file)/2]) },
		"checksum":         func() error { return write(bytes.Replace(file, []byte("[0."), []byte("[1."), 1)) },
		"version 2":        func() error { return tensorio.SaveSafetensors(path, nil, map[string]string{"quern.ensemble": "2"}) },
		"not a checkpoint": func() error { return tensorio.SaveSafetensors(path, nil, nil) },
	} {
		if err := damage(); err != nil {
			t.Fatal(err)
		}
		_, err := members(t.Context(), small, blobs(1), saved)
		must.Fail(t, err, text)
	}

	if err := write(file); err != nil {
		t.Fatal(err)
	}
	if e := must.Get(members(t.Context(), small, blobs(1), saved)); !same(e, want) || *steps != 12 {
		t.Errorf("the refusals changed the run: it has taken %d steps", *steps)
	}
	if err := os.Remove(filepath.Join(saved.Train.Checkpoint, "member-2.ckpt")); err != nil {
		t.Fatal(err)
	}
	_, err = members(t.Context(), small, blobs(1), saved)
	must.Fail(t, err, "member-2.ckpt")
}

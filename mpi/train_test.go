//go:build linux && (amd64 || arm64)

package mpi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/quern/quern/data"
	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/layers"
	"github.com/quern/quern/models"
	"github.com/quern/quern/optim"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/tensor/tensorio"
	"github.com/quern/quern/train"
)

// fit takes 20 steps. Each epoch's last batch has 5 samples, too few for a third rank.
func fit(ctx context.Context, seed int, c train.Config) (map[string]*tensor.Tensor, error) {
	labels := make([]int, 69)
	for i := range labels {
		labels[i] = i % 3
	}
	set := must.Get(data.FromTensor(tensor.Randn(rand.New(rand.NewPCG(1, 1)), len(labels), 1, 8, 8), labels, nil))
	net := models.CNN(rand.New(rand.NewPCG(uint64(seed), 0)), 1, 8, 8, 3)
	c.Epochs, c.BatchSize, c.Optimizer, c.Validation = 4, 16, optim.SGD{LR: 0.02, Momentum: 0.9}, set
	_, err := train.Fit(ctx, net, set, c)
	return layers.State(net), err
}

func weightsFile(rank int) string { return fmt.Sprintf("rank%d.safetensors", rank) }

// trainRank starts or resumes a run, to which something may happen after step 7.
func trainRank(w *World) error {
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer cancel()
	first, last := 0, 0
	weights, err := fit(ctx, w.Rank(), train.Config{
		Group: w, Checkpoint: "run.ckpt", Resume: true,
		OnStep: func(p train.Progress) error {
			if last = p.Step; first == 0 {
				first = last
			}
			if p.Step != 7 || w.Rank() != 1 {
				return nil
			}
			switch os.Getenv(eventVariable) {
			case "stop":
				return train.Stop
			case "error":
				return errors.New("the log is full")
			case "cancel":
				cancel()
			case "kill":
				must.Get(0, syscall.Kill(os.Getpid(), syscall.SIGKILL))
			case "signal":
				must.Get(0, os.WriteFile("ready", nil, 0o666))
				<-ctx.Done()
			}
			return nil
		},
	})
	fmt.Printf("rank %d took steps %d to %d: %v\n", w.Rank(), first, last, err)
	return errors.Join(err, tensorio.SaveSafetensors(weightsFile(w.Rank()), weights, nil))
}

// wantTrained checks that the ranks left identical weights, within 1e-4 of one process's.
func wantTrained(t *testing.T, ranks int) {
	t.Helper()
	for rank := range ranks {
		if !bytes.Equal(must.Get(os.ReadFile(weightsFile(rank))), must.Get(os.ReadFile(weightsFile(0)))) {
			t.Errorf("rank %d has other weights than rank 0", rank)
		}
	}
	got, _, err := tensorio.LoadSafetensors(weightsFile(0))
	must.Get(0, err)
	worst := float32(0)
	for name, want := range must.Get(fit(t.Context(), 0, train.Config{})) {
		worst = max(worst, got[name].Sub(want).Abs().Max().At()/want.Abs().Max().At())
	}
	if t.Logf("%d ranks are off by %.1e", ranks, worst); !(worst <= 1e-4) {
		t.Fail()
	}
}

func TestRanksMatchOneProcess(t *testing.T) {
	for _, ranks := range []int{2, 3} {
		t.Chdir(t.TempDir())
		newJob(t, mpiexec(t, ranks), "train").want(true, "rank 1 took steps 1 to 20")
		wantTrained(t, ranks)
	}
}

func TestEndedJobResumes(t *testing.T) {
	for _, c := range []struct {
		event, text string
		next        int // the step after the checkpoint
	}{
		{"stop", "rank 0 took steps 1 to 7: <nil>", 8},
		{"error", "rank 0 took steps 1 to 7: rank 1: the log is full", 8},
		{"cancel", "rank 0 took steps 1 to 7: rank 1: context canceled", 8},
		{"kill", "", 6},
	} {
		t.Run(c.event, func(t *testing.T) {
			t.Chdir(t.TempDir())
			newJob(t, mpiexec(t, 2), "train", eventVariable+"="+c.event).want(c.event == "stop", c.text)
			wantResumed(t, c.next, c.event == "kill")
		})
	}
}

// wantResumed finishes the run at another rank count.
func wantResumed(t *testing.T, step int, more bool) {
	t.Helper()
	launcher, ranks := []string(nil), 1
	if more {
		launcher, ranks = mpiexec(t, 3), 3
	}
	newJob(t, launcher, "train").want(true, fmt.Sprintf("rank 0 took steps %d to 20", step))
	wantTrained(t, ranks)
}

func TestSignalToTheLauncherSavesTheRun(t *testing.T) {
	for _, s := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		t.Chdir(t.TempDir())
		j := newJob(t, mpiexec(t, 2), "train", eventVariable+"=signal")
		must.Get(0, j.Start())
		for _, err := os.Stat("ready"); err != nil && j.ctx.Err() == nil; _, err = os.Stat("ready") {
			time.Sleep(5 * time.Millisecond)
		}
		must.Get(0, j.Process.Signal(s))
		// After a signal, mpiexec's status is a race: it may ignore those of the ranks.
		_ = j.wait("rank 0 took steps 1 to 7: ", "rank 1 took steps 1 to 7: context canceled")
		wantResumed(t, 8, false)
	}
}

//go:build linux && (amd64 || arm64)

package mpi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/quern/quern/internal/testing/must"
)

func collectives(w *World) error {
	// The parts end before, on and after the ends of buckets.
	const bucket = bucketBytes / 4
	var parts [][]float32
	for _, n := range []int{0, 3, bucket - 3, 0, 1, bucket + 5, 0} {
		part := make([]float32, n)
		for i := range part {
			part[i] = float32((i%1001 + n) * (w.Rank() + 1))
		}
		parts = append(parts, part)
	}
	if err := errors.Join(w.AllReduce(), w.AllReduce(parts...)); err != nil {
		return err
	}
	for _, part := range parts {
		for i, v := range part {
			if want := (i%1001 + len(part)) * w.Size() * (w.Size() + 1) / 2; v != float32(want) {
				return fmt.Errorf("value %d of %d is %v, want %v", i, len(part), v, want)
			}
		}
	}

	root, want := w.Size()-1, bytes.Repeat([]byte("quern"), bucketBytes/4)
	got := make([]byte, len(want))
	if w.Rank() == root {
		copy(got, want)
	}
	if err := errors.Join(w.Broadcast(nil, 0), w.Broadcast(got, root)); err != nil || !bytes.Equal(got, want) {
		return errors.Join(errors.New("the broadcast went wrong"), err)
	}
	_, again := Open(context.Background())
	_, err := fmt.Printf("rank %d of %d: %v; %v\n", w.Rank(), w.Size(), w.Broadcast(got, w.Size()), again)
	return err
}

func TestCollectives(t *testing.T) {
	newJob(t, mpiexec(t, 3), "collectives").want(true, "rank 0 of 3", "rank 2 of 3: mpi: cannot broadcast from rank 3", "only once")
}

// TestLibraries takes the folders that QUERN_MPI_PREFIXES lists, each with a library in lib and its launcher in bin.
func TestLibraries(t *testing.T) {
	prefixes := filepath.SplitList(os.Getenv("QUERN_MPI_PREFIXES"))
	if len(prefixes) == 0 {
		t.Skip("needs QUERN_MPI_PREFIXES")
	}
	for _, prefix := range prefixes {
		t.Run(filepath.Base(prefix), func(t *testing.T) {
			lib := filepath.Join(prefix, "lib")
			t.Setenv("PATH", filepath.Join(prefix, "bin")+":"+os.Getenv("PATH"))
			t.Setenv("LD_LIBRARY_PATH", lib)
			t.Setenv("I_MPI_ROOT", prefix)
			for _, named := range append([]string{""}, must.Get(filepath.Glob(filepath.Join(lib, "libmpi_abi.so.?")))...) {
				t.Setenv(libraryVariable, named)
				t.Chdir(t.TempDir())
				TestCollectives(t)
				TestGoKeepsItsSignals(t)
				TestARankMayOutliveTheOthers(t)
				newJob(t, mpiexec(t, 2), "fail", eventVariable+"=length").want(false, "out of step")
				newJob(t, mpiexec(t, 3), "train").want(true, "rank 1 took steps 1 to 20")
				wantTrained(t, 3)
			}
		})
	}
}

func TestCandidates(t *testing.T) {
	cray, module := t.TempDir(), t.TempDir()
	files := []string{filepath.Join(module, "libmpi.so.0"), filepath.Join(cray, "libmpi_gnu_123.so.12")}
	for _, file := range files {
		must.Get(0, os.WriteFile(file, nil, 0o666))
	}
	t.Setenv("LD_LIBRARY_PATH", module)
	t.Setenv("CRAY_LD_LIBRARY_PATH", cray)
	if got := candidates(); !slices.Equal(got, slices.Concat(files, libraryNames)) {
		t.Errorf("a loaded module must come before the system's library: got %v", got)
	}
	if t.Setenv(openMPISize, "2"); candidates()[0] != openMPIName {
		t.Errorf("Open MPI's launcher must get its library: got %v", candidates())
	}
}

func signals(*World) error {
	hangUp := make(chan os.Signal, 1)
	signal.Notify(hangUp, syscall.SIGHUP)
	must.Get(0, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	defer func(s os.Signal) { fmt.Println(s, "and", recover()) }(<-hangUp)
	var nowhere *error
	return *nowhere
}

func TestGoKeepsItsSignals(t *testing.T) {
	newJob(t, mpiexec(t, 1), "signals").want(true, "hangup and runtime error: invalid memory address")
}

// linger goes on after the job on rank 0, as a program does that saves its model there.
func linger(w *World) error {
	err := w.Close()
	if w.Rank() == 0 {
		time.Sleep(300 * time.Millisecond)
		fmt.Println("rank 0 has finished")
	}
	return err
}

func TestARankMayOutliveTheOthers(t *testing.T) {
	newJob(t, mpiexec(t, 2), "linger").want(true, "rank 0 has finished")
}

// fail does something wrong on rank 1, while the others wait for it.
func fail(w *World) error {
	values := make([]float32, 2)
	if w.Rank() == 1 {
		switch os.Getenv(eventVariable) {
		case "error":
			return errors.New("no data here")
		case "panic":
			panic("a bug here")
		case "exit":
			os.Exit(3)
		case "kill":
			must.Get(0, syscall.Kill(os.Getpid(), syscall.SIGKILL))
		case "length":
			values = values[:1]
		case "call":
			return w.Broadcast(make([]byte, 2), 0)
		}
	}
	return w.AllReduce(values)
}

func TestOneRankEndsTheJob(t *testing.T) {
	for event, want := range map[string]string{
		"error": "no data here", "panic": "a bug here", "exit": "", "kill": "",
		"exit before Open": "", "length": "out of step", "call": "out of step",
	} {
		t.Run(event, func(t *testing.T) {
			newJob(t, mpiexec(t, 2), "fail", eventVariable+"="+event).want(false, want)
		})
	}
}

func TestAloneNeedsNoLibrary(t *testing.T) {
	t.Setenv(slurmTasks, "1")
	w, values := must.Get(Open(t.Context())), []float32{1, 2}
	if err := errors.Join(w.AllReduce(values), w.Broadcast(nil, 0), w.Close(), w.Close()); err != nil {
		t.Fatal(err)
	}
	if w.calls != nil || w.Rank() != 0 || w.Size() != 1 || !slices.Equal(values, []float32{1, 2}) {
		t.Errorf("rank %d of %d sums to %v", w.Rank(), w.Size(), values)
	}
	if err := w.AllReduce(values); !errors.Is(err, errClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestAnotherLauncherIsRefused(t *testing.T) {
	mpiexec(t, 1)
	for _, setting := range []string{"PALS_RANKID=4", slurmTasks + "=2"} {
		newJob(t, nil, "collectives", setting).want(false, setting+" says that there are other ranks")
	}
}

func TestAnotherLibraryIsRefused(t *testing.T) {
	dir := t.TempDir()
	env := []string{"PMI_SIZE=2", "LD_LIBRARY_PATH=" + dir}
	for _, name := range libraryNames { // they hide the system's
		must.Get(0, os.WriteFile(filepath.Join(dir, name), nil, 0o666))
	}
	newJob(t, nil, "collectives", env...).want(false, "there is no MPI library", "MPICH ABI")

	if _, err := exec.LookPath("cc"); err != nil {
		t.Skip("needs a C compiler")
	}
	cc := exec.CommandContext(t.Context(), "cc", "-shared", "-fPIC", "-o", filepath.Join(dir, "libmpi.so.12"), "testdata/other.c")
	if output, err := cc.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	newJob(t, nil, "collectives", env...).want(false, `the MPI library is "LAM/MPI 7.1.4"`, "MPICH ABI")
}

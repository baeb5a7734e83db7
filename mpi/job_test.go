//go:build linux && (amd64 || arm64)

package mpi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quern/quern/internal/testing/must"
)

// The tests start this program again as the ranks of a job, which run one of these.
var programs = map[string]func(*World) error{
	"collectives": collectives,
	"signals":     signals,
	"train":       trainRank,
	"linger":      linger,
	"fail":        fail,
}

const (
	programVariable = "QUERN_TEST_PROGRAM"
	eventVariable   = "QUERN_TEST_EVENT" // what happens to rank 1
)

func TestMain(m *testing.M) {
	program := programs[os.Getenv(programVariable)]
	if program == nil {
		os.Exit(m.Run())
	}
	ctx, cancel := context.WithCancel(context.Background())
	if os.Getenv(eventVariable) == "exit before Open" {
		if os.Getenv("PMI_RANK") == "1" {
			os.Exit(3)
		}
		time.AfterFunc(300*time.Millisecond, cancel)
	}
	err := runRank(ctx, program)
	if cancel(); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func runRank(ctx context.Context, program func(*World) error) (err error) {
	w, err := Open(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	return program(w)
}

// A job is a command that runs one of the programs in the test's own folder.
type job struct {
	*exec.Cmd
	t      *testing.T
	ctx    context.Context
	output bytes.Buffer
}

func newJob(t *testing.T, launcher []string, program string, env ...string) *job {
	if testing.Short() {
		t.Skip("starts other processes")
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	args := slices.Concat(launcher, []string{must.Get(os.Executable())})
	j := &job{Cmd: exec.CommandContext(ctx, args[0], args[1:]...), t: t, ctx: ctx}
	j.Env = append(append(os.Environ(), "UCX_TLS=self,sm", "I_MPI_FABRICS=shm", "FI_TCP_IFACE=lo", "FI_SOCKETS_IFACE=lo", "GOMAXPROCS=1", programVariable+"="+program), env...)
	j.Stdout, j.Stderr, j.WaitDelay = &j.output, &j.output, time.Second
	return j
}

// mpiexec returns the command that starts ranks on loopback, or skips the test.
func mpiexec(t *testing.T, ranks int) []string {
	n := strconv.Itoa(ranks)
	switch version, _ := exec.CommandContext(t.Context(), "mpiexec", "--version").Output(); {
	case bytes.Contains(version, []byte("Open MPI")):
		// Its launcher takes loopback only where there is nothing else, so it gets a network of its own.
		private := []string{"unshare", "--map-root-user", "--net", "sh", "-c", `ip link set lo up && exec "$@"`, "sh"}
		if err := exec.CommandContext(t.Context(), private[0], append(private[1:], "true")...).Run(); err != nil {
			t.Skip("needs ip, and leave to make a network namespace:", err)
		}
		return append(private, "mpiexec", "--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1", "--mca", "btl", "self,sm", "-n", n)
	case bytes.Contains(version, []byte("HYDRA")), bytes.Contains(version, []byte("Intel")):
		return []string{"mpiexec", "-launcher", "fork", "-iface", "lo", "-hosts", "127.0.0.1", "-n", n}
	}
	t.Skip("needs mpiexec")
	return nil
}

// want runs the job, and checks how it ends and what it prints.
func (j *job) want(success bool, parts ...string) {
	j.t.Helper()
	must.Get(0, j.Start())
	if err := j.wait(parts...); (err == nil) != success {
		j.t.Fatalf("the job ended with %v, and printed\n%s", err, &j.output)
	}
}

// wait checks that the job ends by itself, and what it prints.
func (j *job) wait(parts ...string) error {
	j.t.Helper()
	err := j.Wait()
	if j.ctx.Err() != nil {
		j.t.Fatalf("the job hung after printing\n%s", &j.output)
	}
	for _, part := range parts {
		if !strings.Contains(j.output.String(), part) {
			j.t.Errorf("the job did not print %q, but\n%s", part, &j.output)
		}
	}
	return err
}

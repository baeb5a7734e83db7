//go:build linux || darwin

package train

import (
	"bufio"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"syscall"
	"testing"
	"time"

	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/onnx"
)

var kills = flag.Int("kills", 5, "how many times TestKills kills a run")

const childVariable = "QUERN_TEST_FOLDER"

// child returns a command that runs the current test again, with childVariable set to dir.
func child(t *testing.T, dir string) *exec.Cmd {
	if testing.Short() {
		t.Skip("starts other processes")
	}
	cmd := exec.CommandContext(t.Context(), must.Get(os.Executable()), "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), childVariable+"="+dir)
	return cmd
}

// TestKills kills a run that does little but save, again and again as it resumes.
func TestKills(t *testing.T) {
	const epochs, name = 20, "run.ckpt"
	fit := func(dir string, onEpoch func(Epoch) error) ([]byte, History) {
		c, net := fullConfig(filepath.Join(dir, name)), newNet()
		c.Epochs, c.Patience, c.Resume, c.OnEpoch = epochs, 0, true, onEpoch
		history := must.Get(Fit(t.Context(), net, stripes(40, 1), c)).History
		return stateBytes(net), history
	}
	if dir := os.Getenv(childVariable); dir != "" {
		fit(dir, func(Epoch) error { _, err := fmt.Println("saved"); return err })
		return
	}

	dir, spare, rng := t.TempDir(), t.TempDir(), rand.New(rand.NewPCG(1, 0))
	child(t, dir) // to skip before any work
	start := time.Now()
	wantState, wantHistory := fit(spare, nil)
	epochTime := time.Since(start) / epochs

	done, inWrite := 0, 0
	for tries := 0; done < *kills || inWrite == 0; tries++ {
		if tries > 200+*kills*10 {
			t.Fatalf("only %d kills came in time, and %d during a write", done, inWrite)
		}
		cmd := child(t, dir)
		output := bufio.NewReader(must.Get(cmd.StdoutPipe()))
		must.Get(0, cmd.Start())
		if line, err := output.ReadString('\n'); line != "saved\n" {
			t.Fatalf("the child said %q: %v", line, err)
		}
		time.Sleep(time.Duration(rng.Int64N(int64(3 * epochTime))))
		_ = cmd.Process.Kill()
		_ = cmd.Wait()

		leftovers := len(must.Get(os.ReadDir(dir))) - 1
		if leftovers > 1 {
			t.Fatalf("%d temporary files have piled up", leftovers)
		}
		path := filepath.Join(dir, name)
		rec, _, err := readCheckpoint(path)
		must.Get(0, err)
		must.Get(0, os.WriteFile(filepath.Join(spare, name), must.Get(os.ReadFile(path)), 0o666))
		if state, history := fit(spare, nil); !bytes.Equal(state, wantState) || !reflect.DeepEqual(history, wantHistory) {
			t.Fatalf("kill %d left a file that resumes to another result than an unbroken run's", done+1)
		}
		if len(rec.Position.History) == epochs { // too late to count
			must.Get(0, os.Remove(path))
			continue
		}
		done, inWrite = done+1, inWrite+leftovers
	}
	t.Logf("%d kills, %d of them during a write", done, inWrite)
}

// TestFullDisk lets a child's files grow to only 512 bytes.
func TestFullDisk(t *testing.T) {
	names := []string{"run.ckpt", "model.quern", "model.onnx"}
	save := func(dir string) []error {
		net := newNet()
		_, err := Fit(t.Context(), net, stripes(40, 1), Config{
			Epochs: 2, Checkpoint: filepath.Join(dir, names[0]), Resume: true, OnEpoch: func(Epoch) error { return Stop },
		})
		model := must.Get(infer.Freeze(net, infer.Info{Shape: []int{1, 6, 6}}))
		return []error{err, model.Save(filepath.Join(dir, names[1])), onnx.Save(filepath.Join(dir, names[2]), model)}
	}
	if dir := os.Getenv(childVariable); dir != "" {
		must.Get(0, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 512, Max: 512}))
		for i, err := range save(dir) {
			must.Fail(t, err, filepath.Join(dir, names[i]), syscall.EFBIG.Error())
		}
		return
	}

	dir := t.TempDir()
	cmd := child(t, dir)
	contents := func() (all [][]byte) {
		for _, e := range must.Get(os.ReadDir(dir)) {
			all = append(all, must.Get(os.ReadFile(filepath.Join(dir, e.Name()))))
		}
		return all
	}
	must.Get(0, errors.Join(save(dir)...))
	before := contents()
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	if len(before) != len(names) || !reflect.DeepEqual(contents(), before) {
		t.Error("the failed writes changed the folder")
	}
}

package infer_test

import (
	"context"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/quern/quern/infer"
	"github.com/quern/quern/models"
	"github.com/quern/quern/tensor"
)

// memory returns the bytes of the heap's objects, and those that it holds from the system.
func memory() (objects, resident uint64) {
	var s runtime.MemStats
	runtime.ReadMemStats(&s)
	return s.HeapAlloc, s.HeapSys - s.HeapReleased
}

func TestReplacedModelsDoNotPileUp(t *testing.T) {
	if testing.Short() {
		t.Skip("loads a large model many times")
	}
	path, shape := filepath.Join(t.TempDir(), "model.quern"), []int{3, 32, 32}
	if err := must(infer.Freeze(models.ResNet(newRand(), 18, 3, 1000), infer.Info{Shape: shape})).Save(path); err != nil {
		t.Fatal(err)
	}
	load := func() *infer.Model { return must(infer.Limits{Threads: 1}.Load(path)) } // so that calls wait
	var current atomic.Pointer[infer.Model]
	current.Store(load())
	debug.FreeOSMemory()
	live, _ := memory()

	ctx, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	for range 3 {
		callers.Go(func() {
			for x := tensor.New(1, 3, 32, 32); ctx.Err() == nil; {
				must(current.Load().Run(t.Context(), x))
			}
		})
	}
	for i := range 12 {
		current.Store(load())
		if _, resident := memory(); resident > 3*live {
			t.Fatalf("after %d replacements, %d MB are resident for %d MB live", i+1, resident>>20, live>>20)
		}
	}
}

package parallel

import (
	"os"
	"regexp"
	"runtime"
	"testing"
)

func TestHugePagesLeaveNoAdvice(t *testing.T) {
	buf := Alloc(8 * hugePage)
	maps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		t.Skip(err)
	}
	// The runtime asks for huge pages only once the heap has a gigabyte.
	if advised := regexp.MustCompile(`VmFlags:.* hg`).Find(maps); advised != nil {
		t.Errorf("a mapping still has %s", advised)
	}
	runtime.KeepAlive(buf)
}

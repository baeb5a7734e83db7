package state

import (
	"testing"

	"github.com/quern/quern/tensor"
)

func TestErrorCountsAllAndNamesTheFirst(t *testing.T) {
	dst := map[string]*tensor.Tensor{}
	for _, name := range "abcdefghij" {
		dst[string(name)] = tensor.New(1)
	}
	err := Copy(dst, map[string]*tensor.Tensor{"z": tensor.New(1)})
	if want := `10 missing: "a", "b", "c", "d", "e", "f", "g", "h", ...; 1 extra: "z"`; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

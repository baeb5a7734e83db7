package autograd

import (
	"testing"

	"github.com/quern/quern/tensor"
)

func TestNilParamIsAbsent(t *testing.T) {
	tape := NewTape()
	x := tape.Input(tensor.Full(3, 1, 1))
	if got := Linear(x, x, tape.Param(nil), Epilogue{}).Item(); got != 9 {
		t.Errorf("3·3 without a bias is %v", got)
	}
}

package element

import (
	"encoding/binary"
	"unsafe"
)

// littleEndian says that a float32 lies in memory as it does in a file.
var littleEndian = binary.NativeEndian.Uint16([]byte{1, 0}) == 1

// Bytes returns the memory of x.
func Bytes(x []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(x))), 4*len(x))
}

// Skew returns how many bytes after the place of a float32 b starts.
func Skew(b []byte) int { return int(uintptr(unsafe.Pointer(unsafe.SliceData(b))) % 4) }

// Floats returns the little-endian float32s in b, which it may overwrite. They take
// b's own memory unless it has a Skew.
func Floats(b []byte) []float32 {
	var x []float32
	if Skew(b) == 0 && len(b) >= 4 {
		x = unsafe.Slice((*float32)(unsafe.Pointer(&b[0])), len(b)/4)
	} else {
		x = make([]float32, len(b)/4)
		copy(Bytes(x), b)
	}
	if !littleEndian {
		swap(Bytes(x), 4)
	}
	return x
}

// Package tensorio reads and writes tensors as NumPy .npy and safetensors files.
//
// The readers convert every boolean, integer and floating-point type to float32,
// rounding to nearest: integers are exact up to 2²⁴. They allocate in proportion
// to the bytes that are really there, whatever a header claims. The writers write
// float32, and the same tensors always give the same bytes.
//
// Read and Write functions work on streams. Load and Save functions work on
// paths, and Save replaces a file atomically.
package tensorio

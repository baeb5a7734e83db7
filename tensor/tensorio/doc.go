// Package tensorio reads and writes tensors as NumPy .npy and safetensors files,
// and reads MATLAB's .mat files.
//
// The readers convert every boolean, integer and floating-point type to float32,
// rounding to nearest: integers are exact up to 2²⁴. Before they allocate, they
// check a header's claims against the size of the file and against [MaxBytes].
// The writers write float32, and the same tensors always give the same bytes.
//
// Read and Write functions work on streams. Load and Save functions work on
// paths, and Save replaces a file atomically.
package tensorio

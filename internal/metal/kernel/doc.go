// Package kernel blocks and threads package simd's micro-kernels into GEMM,
// convolution, pooling and normalisation on plain slices.
//
// Activations are dense and channels-last (NHWC), and filters are dense OIHW.
// Temporary memory comes from the Runner, so a warm call allocates nothing.
//
// Results have the same bits at any thread count. Whatever fixes the order of a
// sum is therefore derived from the shape and the tier alone; the number of
// threads and the cache sizes only divide the outputs.
package kernel

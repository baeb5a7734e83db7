// Package blas offers Quern's kernels to programs that use gonum. One line,
//
//	blas32.Use(blas.Implementation{})
//
// moves blas32's Gemm, Gemv, Dot, Axpy and Scal to vector instructions, and the
// first two to all cores as well. On the generic tier it changes nothing.
package blas

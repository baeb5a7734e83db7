package simd

// Matrix × vector kernels, which wait on memory. They read four rows at once, one
// from each quarter of the matrix, so that the hardware prefetches four long runs.
const quarters = 4

// Dots sets y[i] to the dot product of x and the row of a that starts at i*lda.
func Dots(y, a []float32, lda int, x []float32) {
	clear(y)
	if len(y) == 0 || len(x) == 0 {
		return
	}
	checkMatrix(a, len(y), len(x), lda)
	q := flag(native()) * len(y) / quarters
	var args streamArgs
	for at := 0; at < len(x); at += sweep {
		args.p[0], args.cols = &x[at], 4*min(sweep, len(x)-at)
		for i := range q {
			for j := range quarters {
				args.p[1+j] = &a[(i+j*q)*lda+at]
			}
			run(kDots, &args)
			for j := range quarters {
				y[i+j*q] += args.k[j]
			}
		}
	}
	for i := quarters * q; i < len(y); i++ {
		y[i] = Dot(a[i*lda:][:len(x)], x)
	}
}

// Axpys adds to y the row of a that starts at i*lda times x[i], for every i.
func Axpys(y, a []float32, lda int, x []float32) {
	if len(y) == 0 || len(x) == 0 {
		return
	}
	checkMatrix(a, len(x), len(y), lda)
	q := flag(native()) * len(x) / quarters
	var args streamArgs
	for at := 0; at < len(y); at += sweep {
		args.p[0], args.cols = &y[at], 4*min(sweep, len(y)-at)
		for i := range q {
			for j := range quarters {
				args.p[1+j], args.k[j] = &a[(i+j*q)*lda+at], x[i+j*q]
			}
			run(kAxpys, &args)
		}
	}
	for i := quarters * q; i < len(x); i++ {
		Axpy(x[i], a[i*lda:][:len(y)], y)
	}
}

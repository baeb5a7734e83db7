package simd

// Dots adds to y[i] the dot product of x and the row of a that starts at i*lda.
func Dots(y, a []float32, lda int, x []float32) {
	for i := gemv(kDots, a, lda, x, y); i < len(y); i++ {
		y[i] += Dot(a[i*lda:][:len(x)], x)
	}
}

// Axpys adds to y the row of a that starts at i*lda times x[i], for every i.
func Axpys(y, a []float32, lda int, x []float32) {
	for i := gemv(kAxpys, a, lda, y, x); i < len(x); i++ {
		Axpy(x[i], a[i*lda:][:len(y)], y)
	}
}

type gemvArgs struct {
	a, along, down             *float32
	lda, quarterA, quarterDown int
	rows, cols                 int // rows of a quarter; cols in bytes
}

// gemv runs k on a matrix, a vector that runs along its rows and one that runs
// down them, and returns how many rows are done. These kernels wait on memory, so
// they take a row from each quarter of the matrix at once: the hardware then has
// four long runs to prefetch.
func gemv(k kernel, a []float32, lda int, along, down []float32) int {
	if len(along) == 0 || len(down) == 0 {
		return len(down)
	}
	checkMatrix(a, len(down), len(along), lda)
	if !native() {
		return 0
	}
	quarter := len(down) / 4
	for col := 0; col < len(along); col += sweep {
		cols := min(sweep, len(along)-col)
		for row, step := 0, max(sweep/(cols+16), 1); row < quarter; row += step {
			run(k, &gemvArgs{&a[row*lda+col], &along[col], &down[row], 4 * lda, 4 * quarter * lda, 4 * quarter, min(step, quarter-row), 4 * cols})
		}
	}
	return 4 * quarter
}

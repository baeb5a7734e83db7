package simd

import "math/bits"

// Dots adds to y[i] the dot product of x and the row of a that starts at i*lda.
func Dots(y, a []float32, lda int, x []float32) {
	var i int
	if native() && 0 < len(x) && len(x) <= active.lanes {
		i = briefDots(y, a, lda, x)
	} else {
		i = gemv(kDots, a, lda, x, y)
	}
	for ; i < len(y); i++ {
		y[i] += Dot(a[i*lda:][:len(x)], x)
	}
}

// briefDots is Dots for rows that fit a vector. It takes whole vectors of y, and returns how many rows are done.
func briefDots(y, a []float32, lda int, x []float32) int {
	lanes, k := active.lanes, len(x)
	rows, step := len(y)&^(lanes-1), sweep/lanes
	if rows == 0 {
		return 0
	}
	checkMatrix(a, rows, k, lda)
	room := 1 << bits.Len(uint(k-1)) // the lanes of a row, of which only AVX-512 can leave some empty
	if lda != k || room != k && lanes != 16 {
		room = lanes
	}
	var repeated [16]float32
	args := gemvArgs{along: &repeated[0], lda: 4 * lda * (lanes / room), cols: 4 * k * (lanes / room), loads: room}
	for i := 0; i < lanes; i += room {
		copy(repeated[i:], x)
		args.spread |= (1<<k - 1) << i
	}
	for i := 0; i < rows; i += step {
		args.a, args.down, args.rows = &a[i*lda], &y[i], min(step, rows-i)/lanes
		run(kBriefDots, &args)
	}
	return rows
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
	loads, spread              int // for briefDots: of a vector of results; the lanes that each fills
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
			run(k, &gemvArgs{&a[row*lda+col], &along[col], &down[row], 4 * lda, 4 * quarter * lda, 4 * quarter, min(step, quarter-row), 4 * cols, 0, 0})
		}
	}
	return 4 * quarter
}

type dotTileArgs struct {
	a, b, c       *float32
	lda, ldb, ldc int
	tiles, terms  int // terms in bytes
}

// DotRows adds to c[i*ldc+j] the dot product of row i of a and row j of b, for i < m and j < n. The
// rows have k terms. Unlike [Dots] it reuses each load, and the order of a sum depends on k and the tier alone.
func DotRows(c []float32, ldc int, a []float32, lda int, b []float32, ldb, m, n, k int) {
	if m <= 0 || n <= 0 || k <= 0 {
		return
	}
	checkMatrix(c, m, n, ldc)
	checkMatrix(a, m, k, lda)
	checkMatrix(b, n, k, ldb)
	if !native() {
		for i := range m {
			Dots(c[i*ldc:][:n], b, ldb, a[i*lda:][:k])
		}
		return
	}
	const side, cached = 4, 1 << 13 // of a tile; floats of each operand that are read again while they are near
	bands := (m-1)/(side>>flag(active.registers <= 16)) + 1
	depth := (k-1)/((k-1)/(cached/side)+1)&^15 + 16
	for at := 0; at < k; at += depth {
		terms := min(depth, k-at)
		for j := 0; j < n; {
			cols := min(side, n-j)
			tiles := min((n-j)/cols, cached/side/depth)
			for band := range bands {
				i, end := m*band/bands, m*(band+1)/bands
				args := dotTileArgs{&a[i*lda+at], &b[j*ldb+at], &c[i*ldc+j], 4 * lda, 4 * ldb, 4 * ldc, tiles, 4 * terms}
				run(kDotTile+kernel((end-i-1)*side+cols-1), &args)
			}
			j += cols * tiles
		}
	}
}

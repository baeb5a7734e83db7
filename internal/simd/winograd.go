package simd

import "math"

// A Transform takes a square tile d to T·d·Tᵀ, for one of the matrices of
// Winograd's F(4×4, 3×3) on the points 0, ±√½, ±√2 and ∞. They cost about as
// much as the usual 0, ±1, ±2 and ∞, and lose less than half as much to rounding.
type Transform int

// The transforms, with the side of the tile that each takes and gives.
const (
	Input          Transform = iota // 6 → 6
	Filter                          // 3 → 6
	Output                          // 6 → 4
	Factor                          // 4 → 6, the transpose of Output, for a filter's gradient
	FilterGrad                      // 6 → 3, the transpose of ReversedFilter
	ReversedFilter                  // 3 → 6, Filter on the tile turned by half a turn
)

const root2 = math.Sqrt2

var transforms = [...][][]float32{
	Input: {
		{1, 0, -2.5, 0, 1, 0}, {0, -root2, -2, root2 / 2, 1, 0}, {0, root2, -2, -root2 / 2, 1, 0},
		{0, -root2 / 2, -0.5, root2, 1, 0}, {0, root2 / 2, -0.5, -root2, 1, 0}, {0, 1, 0, -2.5, 0, 1},
	},
	Filter: {
		{1, 0, 0}, {-root2 / 3, -1. / 3, -root2 / 6}, {-root2 / 3, 1. / 3, -root2 / 6},
		{1. / 3, root2 / 3, 2. / 3}, {1. / 3, -root2 / 3, 2. / 3}, {0, 0, 1},
	},
	ReversedFilter: {
		{0, 0, 1}, {-root2 / 6, -1. / 3, -root2 / 3}, {-root2 / 6, 1. / 3, -root2 / 3},
		{2. / 3, root2 / 3, 1. / 3}, {2. / 3, -root2 / 3, 1. / 3}, {1, 0, 0},
	},
	Output: {
		{1, root2, root2, 0.5, 0.5, 0}, {0, 1, -1, root2 / 2, -root2 / 2, 0},
		{0, root2 / 2, root2 / 2, 1, 1, 0}, {0, 0.5, -0.5, root2, -root2, 1},
	},
	Factor: {
		{1, 0, 0, 0}, {root2, 1, root2 / 2, 0.5}, {root2, -1, root2 / 2, -0.5},
		{0.5, root2 / 2, 1, root2}, {0.5, -root2 / 2, 1, -root2}, {0, 0, 0, 1},
	},
	FilterGrad: {
		{0, -root2 / 6, -root2 / 6, 2. / 3, 2. / 3, 1},
		{0, -1. / 3, 1. / 3, root2 / 3, -root2 / 3, 0},
		{1, -root2 / 3, -root2 / 3, 1. / 3, 1. / 3, 0},
	},
}

// Tiles locates a run of tiles: channel c of element (i, j) of tile t is
// Data[t*Next + i*Row + j*Col + c].
type Tiles struct {
	Data           []float32
	Next, Row, Col int
}

func (t *Tiles) extent(count, rows, cols, channels int) extent {
	return extent(0).along(count, t.Next).along(rows, t.Row).along(cols, t.Col).along(channels, 1)
}

// TransformTemp is the length of the temporary that a transform needs.
const TransformTemp = 36 * 16

type transformArgs struct {
	src, dst, temp, bias, add *float32
	centre, scale             *float32
	srcNext, srcRow, srcCol   int
	dstNext, dstRow, dstCol   int
	tiles, channels           int // channels in bytes
	rows, cols                int
	top, bottom, left, right  int // as in a Frame
	skip                      int // bytes from the first tile's corner to src
	clamp                     int
	lo, hi                    float32
	vars                      [8]uintptr //nolint:unused // the assembly's loop variables
}

// A Frame is the part of an image under a row of tiles, which start four pixels apart. Counted from the
// first tile's corner, it has the rows [Top, Bottom) and the columns [Left, Right), and the rest is zero.
// Data starts at (Top, Left). With a Scale, it is read as Grid.Normalize would leave it.
type Frame struct {
	Data                     []float32
	Row, Col                 int // strides
	Top, Bottom, Left, Right int
	Centre, Scale, Bias      []float32
	Clamp                    Bounds
}

// Read transforms count tiles of src into dst. t is Input or Factor.
func (t Transform) Read(dst Tiles, src *Frame, count, channels int, temp []float32) {
	side := len(transforms[t][0])
	if t != Input && t != Factor || src.Top < 0 || src.Left < 0 {
		panic("simd: not a transform of an image")
	}
	args := transformArgs{temp: &temp[0], srcNext: 16 * src.Col, srcRow: 4 * src.Row, srcCol: 4 * src.Col, top: src.Top, bottom: min(src.Bottom, side)}
	if args.top < args.bottom && src.Left < src.Right {
		extent(0).along(args.bottom-args.top, src.Row).along(src.Right-src.Left, src.Col).along(channels, 1).check(src.Data)
		args.src = &src.Data[0]
	}
	k := kTransform + kernel(t)
	if src.Scale != nil {
		for _, v := range [...][]float32{src.Centre, src.Scale, src.Bias} {
			extent(channels - 1).check(v)
		}
		k, args.centre, args.scale, args.bias = kNormalizedInput, &src.Centre[0], &src.Scale[0], &src.Bias[0]
		if t == Factor {
			k = kNormalizedFactor
		}
		args.lo, args.hi = src.Clamp.limits()
	}
	args.begin(&dst, count, 6, 6, channels, temp)
	if !native() {
		for n := range count {
			for c := range channels {
				tile := src.tile(n, c, side)
				transformGo(transforms[t], &dst, tile[:], 6, 1, n, c, 6, 6, &Finish{})
			}
		}
		return
	}
	for n := 0; n < count; n += args.tiles {
		args.tiles, args.dst = tilesInCall(count-n, channels), &dst.Data[n*dst.Next]
		args.left, args.right = src.Left-4*n, src.Right-4*n
		args.skip = 4 * (src.Top*src.Row + args.left*src.Col)
		run(k, &args)
	}
}

// tile returns channel c of tile n.
func (f *Frame) tile(n, c, side int) (tile [36]float32) {
	for i := f.Top; i < min(f.Bottom, side); i++ {
		for j := max(f.Left, 4*n); j < min(f.Right, 4*n+side); j++ {
			v := f.Data[(i-f.Top)*f.Row+(j-f.Left)*f.Col+c]
			if f.Scale != nil {
				finish := Finish{Bias: f.Bias, Clamp: f.Clamp}
				v = finish.apply((v-f.Centre[c])*f.Scale[c], c, 0)
			}
			tile[6*i+j-4*n] = v
		}
	}
	return tile
}

// Apply transforms count tiles of src into dst. t is not one of Read's.
func (t Transform) Apply(dst, src Tiles, count, channels int, temp []float32) {
	if t == Input || t == Factor {
		panic("simd: a transform of an image")
	}
	side := len(transforms[t])
	t.apply(&dst, &src, count, channels, side, side, &Finish{}, temp)
}

// FinishOutput applies Output, and finishes and stores the first rows×cols of each tile.
func FinishOutput(dst, src Tiles, count, channels, rows, cols int, f Finish, temp []float32) {
	Output.apply(&dst, &src, count, channels, min(rows, 4), min(cols, 4), &f, temp)
}

// begin checks and describes the destination, and returns its extent.
func (a *transformArgs) begin(dst *Tiles, count, rows, cols, channels int, temp []float32) extent {
	out := dst.extent(count, rows, cols, channels)
	out.check(dst.Data)
	extent(TransformTemp - 1).check(temp)
	a.channels, a.rows, a.cols = 4*channels, rows, cols
	a.dstNext, a.dstRow, a.dstCol = 4*dst.Next, 4*dst.Row, 4*dst.Col
	return out
}

// tilesInCall returns how many of the tiles that are left make a call short enough.
func tilesInCall(left, channels int) int {
	if left*channels > sweep/8 {
		return max(sweep/8/channels, 1)
	}
	return left
}

func (t Transform) apply(dst, src *Tiles, count, channels, rows, cols int, f *Finish, temp []float32) {
	m := transforms[t]
	src.extent(count, len(m[0]), len(m[0]), channels).check(src.Data)
	args := transformArgs{
		temp: &temp[0], bias: first(f.Bias, 0), srcNext: 4 * src.Next, srcRow: 4 * src.Row, srcCol: 4 * src.Col,
		clamp: flag(f.Clamp.On), lo: f.Clamp.Lo, hi: f.Clamp.Hi,
	}
	f.check(args.begin(dst, count, rows, cols, channels, temp), channels)
	if !native() {
		for n := range count {
			for c := range channels {
				transformGo(m, dst, src.Data[n*src.Next+c:], src.Row, src.Col, n, c, rows, cols, f)
			}
		}
		return
	}
	k := kTransform + kernel(t)
	if t == Output && (rows < 4 || cols < 4 || f.Bias != nil || f.Add != nil || f.Clamp.On) {
		k = kFinishOutput
	}
	for n := 0; n < count; n += args.tiles {
		args.tiles = tilesInCall(count-n, channels)
		args.src, args.dst, args.add = &src.Data[n*src.Next], &dst.Data[n*dst.Next], first(f.Add, n*dst.Next)
		run(k, &args)
	}
}

// transformGo is the twin, for channel c of tile n, which lies in in by the strides row and col.
func transformGo(m [][]float32, dst *Tiles, in []float32, row, col, n, c, rows, cols int, f *Finish) {
	for i := range rows {
		var half [6]float32
		for k, coef := range m[i] {
			if coef != 0 {
				for j := range m[i] {
					half[j] += coef * in[k*row+j*col]
				}
			}
		}
		for j := range cols {
			var sum float32
			for k, coef := range m[j] {
				if coef != 0 {
					sum += coef * half[k]
				}
			}
			at := n*dst.Next + i*dst.Row + j*dst.Col + c
			dst.Data[at] = f.apply(sum, c, at)
		}
	}
}

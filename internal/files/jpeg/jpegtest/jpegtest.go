// Package jpegtest writes JPEG files of every structure, for tests.
package jpegtest

import (
	"encoding/binary"
	"image"
	"math"
	"slices"

	"github.com/quern/quern/internal/metal/ints"
)

// A File describes a file to write. Its Huffman codes are made to suit each scan.
type File struct {
	Width, Height int
	Sampling      []image.Point // the factors of each component
	Step          int           // of quantisation, for the lowest frequency; it grows with that
	Interval      int           // coding units between restart markers
	Progressive   bool
	Scans         []Scan // by default one of everything
	Head          []byte // segments to put first

	// Blocks holds each component's coefficients, row by row. [File.Draw] makes them.
	Blocks [][][][64]int
}

// A Scan has some components' coefficients from First to Last, down to the bit Shift.
type Scan struct {
	Components         []int
	First, Last, Shift int
	Refines            bool
}

// Segment returns a marker with its contents.
func Segment(marker byte, contents ...byte) []byte {
	return append(binary.BigEndian.AppendUint16([]byte{0xff, marker}, uint16(2+len(contents))), contents...)
}

// Adobe returns the segment that says whether colours are transformed.
func Adobe(transform byte) []byte {
	return Segment(0xee, append([]byte("Adobe\x00\x64\x00\x00\x00\x00"), transform)...)
}

// zigzag lists a block's places by their diagonal, going down the odd ones and up the even.
var zigzag = func() []int {
	places := make([]int, 64)
	for i := range places {
		places[i] = i
	}
	rank := func(i int) int { d := i/8 + i%8; return 16*d + (d%2*2-1)*(i/8) }
	slices.SortFunc(places, func(a, b int) int { return rank(a) - rank(b) })
	return places
}()

// bases[n][x][u] is frequency u at sample x of n.
var bases = func() (b [9][8][8]float64) {
	for n := 1; n <= 8; n++ {
		for x := range n {
			for u := range n {
				b[n][x][u] = math.Cos(float64((2*x+1)*u)*math.Pi/float64(2*n)) / 2
			}
			b[n][x][0] /= math.Sqrt2
		}
	}
	return b
}()

func (f *File) step(component, place int) int {
	return f.Step * (8 + component + place/8 + 2*(place%8)) / 8
}

// unit returns the largest sampling factors.
func (f *File) unit() (most image.Point) {
	for _, s := range f.Sampling {
		most = image.Pt(max(most.X, s.X), max(most.Y, s.Y))
	}
	return most
}

func (f *File) units() image.Point {
	return image.Pt(ints.CeilDiv(f.Width, 8*f.unit().X), ints.CeilDiv(f.Height, 8*f.unit().Y))
}

// Draw sets the blocks from the level of each component at each pixel. A subsampled one is given the middle of its pixels.
func (f *File) Draw(level func(component int, x, y float64) float64) *File {
	f.Blocks = make([][][][64]int, len(f.Sampling))
	for c, s := range f.Sampling {
		across, down := float64(f.unit().X)/float64(s.X), float64(f.unit().Y)/float64(s.Y)
		for row := range f.units().Y * s.Y {
			blocks := make([][64]int, f.units().X*s.X)
			for column := range blocks {
				var rows [8][8]float64
				for i := range 64 {
					v := level(c, min((float64(8*column+i%8)+0.5)*across, float64(f.Width)), min((float64(8*row+i/8)+0.5)*down, float64(f.Height)))
					for u := range 8 {
						rows[i/8][u] += (min(max(v, 0), 255) - 128) * bases[8][i%8][u]
					}
				}
				for i := range 64 {
					sum := 0.0
					for y := range 8 {
						sum += rows[y][i%8] * bases[8][y][i/8]
					}
					blocks[column][i] = int(math.Round(sum/float64(f.step(c, i)) + 1e-7)) // ties fall alike on every processor
				}
			}
			f.Blocks[c] = append(f.Blocks[c], blocks)
		}
	}
	return f
}

// Sample returns a component's exact level, when each block is decoded to the given size.
func (f *File) Sample(component, x, y int, size image.Point) float64 {
	block, sum := &f.Blocks[component][y/size.Y][x/size.X], 128.0
	for v := range size.Y {
		for u, c := range block[8*v:][:size.X] {
			if c != 0 {
				sum += float64(c*f.step(component, 8*v+u)) * bases[size.X][x%size.X][u] * bases[size.Y][y%size.Y][v]
			}
		}
	}
	return min(max(sum, 0), 255)
}

// Bytes encodes the blocks.
func (f *File) Bytes() []byte {
	be := binary.BigEndian
	file := append([]byte{0xff, 0xd8}, f.Head...)
	marker, frame := byte(0xc1), append(be.AppendUint16(be.AppendUint16([]byte{8}, uint16(f.Height)), uint16(f.Width)), byte(len(f.Sampling)))
	all := Scan{Last: 63}
	for c, s := range f.Sampling {
		frame, all.Components = append(frame, byte(c+1), byte(s.X<<4|s.Y), byte(c)), append(all.Components, c)
		table := []byte{byte(c)}
		for _, place := range zigzag {
			if f.step(c, 63) > 255 {
				table[0] |= 0x10
				table = append(table, byte(f.step(c, place)>>8))
			}
			table = append(table, byte(f.step(c, place)))
		}
		file = append(file, Segment(0xdb, table...)...)
	}
	if f.Progressive {
		marker = 0xc2
	}
	file = slices.Concat(file, Segment(marker, frame...), Segment(0xdd, byte(f.Interval>>8), byte(f.Interval)))
	if f.Scans == nil {
		file = append(file, f.encode(all)...)
	}
	for _, s := range f.Scans {
		file = append(file, f.encode(s)...)
	}
	return append(file, 0xff, 0xd9)
}

package jpegtest

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/quern/quern/internal/metal/ints"
)

// A token is a symbol of a code, or some plain bits, or the end of a restart interval.
type token struct{ code, value, size int }

const (
	plain   = -1
	restart = -2
)

// A coder turns a scan's blocks into tokens. Component c has the codes 2c, for DC, and 2c+1.
type coder struct {
	Scan
	progressive bool
	tokens      []token
	means       [4]int
	empty       int     // blocks whose end has not been written
	passed      []token // the bits of their older coefficients
}

func abs(v int) int { return max(v, -v) }

func (c *coder) put(code, run, value int) {
	size := bits.Len(uint(abs(value)))
	if value < 0 {
		value += 1<<size - 1
	}
	c.tokens = append(c.tokens, token{code, run<<4 | size, 0}, token{plain, value, size})
}

func (c *coder) endBlocks(component int) {
	if size := bits.Len(uint(c.empty)) - 1; size >= 0 {
		c.tokens = append(append(c.tokens, token{2*component + 1, size << 4, 0}, token{plain, c.empty - 1<<size, size}), c.passed...)
	}
	c.empty, c.passed = 0, nil
}

func (c *coder) block(component int, block *[64]int) {
	if mean := block[0] >> c.Shift; c.First == 0 && c.Refines {
		c.tokens = append(c.tokens, token{plain, mean & 1, 1})
	} else if c.First == 0 {
		c.put(2*component, 0, mean-c.means[component])
		c.means[component] = mean
	}
	if c.Last == 0 {
		return
	}
	var values []int
	end := 0 // of the values that are coded with a run
	for _, place := range zigzag[max(c.First, 1) : c.Last+1] {
		v := block[place] / (1 << c.Shift)
		if values = append(values, v); v != 0 && (!c.Refines || abs(v) == 1) {
			end = len(values)
		}
	}
	run := 0
	var passed []token
	for i, v := range values {
		switch {
		case c.Refines && abs(v) > 1:
			passed = append(passed, token{plain, v & 1, 1})
		case i >= end:
		case v == 0 && run < 15:
			run++
		default:
			c.endBlocks(component)
			c.put(2*component+1, run, v)
			c.tokens, passed, run = append(c.tokens, passed...), nil, 0
		}
	}
	if end < len(values) {
		if c.empty, c.passed = c.empty+1, append(c.passed, passed...); !c.progressive || c.empty == 1<<15-1 {
			c.endBlocks(component)
		}
	}
}

// encode returns a scan with the tables before it.
func (f *File) encode(s Scan) []byte {
	c, units, first := coder{Scan: s, progressive: f.Progressive}, f.units(), s.Components[0]
	if len(s.Components) == 1 {
		units.X, units.Y = ints.CeilDiv(f.Width*f.Sampling[first].X, 8*f.unit().X), ints.CeilDiv(f.Height*f.Sampling[first].Y, 8*f.unit().Y)
	}
	for i := range units.X * units.Y {
		if f.Interval > 0 && i > 0 && i%f.Interval == 0 {
			c.endBlocks(first)
			c.tokens, c.means = append(c.tokens, token{restart, (i/f.Interval - 1) % 8, 0}), [4]int{}
		}
		for _, component := range s.Components {
			h, v := f.Sampling[component].X, f.Sampling[component].Y
			if len(s.Components) == 1 {
				h, v = 1, 1
			}
			for j := range h * v {
				c.block(component, &f.Blocks[component][i/units.X*v+j/h][i%units.X*h+j%h])
			}
		}
	}
	c.endBlocks(first)

	header := []byte{byte(len(s.Components))}
	for _, component := range s.Components {
		header = append(header, byte(component+1), byte(component*0x11))
	}
	header = append(header, byte(s.First), byte(s.Last), byte(s.Shift))
	if s.Refines {
		header[len(header)-1] |= byte(s.Shift+1) << 4
	}
	tables, words := makeCodes(c.tokens)
	return slices.Concat(tables, Segment(0xda, header...), pack(c.tokens, words))
}

// makeCodes gives each symbol a word of about the length that its frequency earns. The
// rarest get 16 bits, so that small files have long words too.
func makeCodes(tokens []token) (segments []byte, words *[8][256]token) {
	var counts [8][256]int
	var totals [8]int
	for _, t := range tokens {
		if t.code >= 0 {
			counts[t.code][t.value]++
			totals[t.code]++
		}
	}
	words = new([8][256]token)
	for code, total := range totals {
		table, word := append([]byte{byte(code%2<<4 | code/2)}, make([]byte, 16)...), 0
		for length := 1; length <= 16 && total > 0; length, word = length+1, 2*word {
			for symbol, n := range &counts[code] {
				if n > 1 && min(bits.Len(uint((total+total/128)/n)), 16) == length || n == 1 && length == 16-symbol%7 {
					table[length]++
					table, words[code][symbol], word = append(table, byte(symbol)), token{plain, word, length}, word+1
				}
			}
		}
		if total > 0 {
			segments = append(segments, Segment(0xc4, table...)...)
		}
	}
	return segments, words
}

func pack(tokens []token, words *[8][256]token) (data []byte) {
	var interval []byte
	held, n := 0, 0
	put := func(t token) {
		for held, n = held&0xff<<t.size|t.value, n+t.size; n >= 8; n -= 8 {
			interval = append(interval, byte(held>>(n-8)))
		}
	}
	for _, t := range append(tokens, token{code: restart}) {
		switch t.code {
		case restart:
			put(token{plain, 1<<(-n&7) - 1, -n & 7})
			data = append(append(data, bytes.ReplaceAll(interval, []byte{0xff}, []byte{0xff, 0})...), 0xff, byte(0xd0+t.value))
			interval = interval[:0]
		case plain:
			put(t)
		default:
			put(words[t.code][t.value])
		}
	}
	return data[:len(data)-2]
}

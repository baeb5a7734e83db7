package tensor

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	printAll  = 1000 // a tensor with more elements is abridged
	printEdge = 3    // positions shown at each end of an abridged axis
)

// String lays t out in nested brackets with aligned columns, to five
// significant digits. A large tensor is abridged, and its shape follows.
func (t *Tensor) String() string {
	if t.Len() == 0 {
		return fmt.Sprintf("[] shape %v", t.a.Shape)
	}
	p := printer{t: t, abridge: t.Len() > printAll}
	p.print(0, 0) // to measure the widest number
	p.text.Reset()
	p.print(0, 0)
	if p.abridge {
		fmt.Fprintf(&p.text, " shape %v", t.a.Shape)
	}
	return p.text.String()
}

type printer struct {
	t       *Tensor
	abridge bool
	width   int
	text    strings.Builder
}

// print writes the block that starts at offset at and spans the axes from axis on.
func (p *printer) print(axis, at int) {
	a := p.t.a
	if axis == len(a.Shape) {
		number := strconv.FormatFloat(float64(a.Data[at]), 'g', 5, 32)
		p.width = max(p.width, len(number))
		fmt.Fprintf(&p.text, "%*s", p.width, number)
		return
	}
	gap := " "
	if below := len(a.Shape) - 1 - axis; below > 0 {
		gap = strings.Repeat("\n", min(below, 2)) + strings.Repeat(" ", axis+1)
	}
	p.text.WriteByte('[')
	for i, n := 0, a.Shape[axis]; i < n; i++ {
		if i > 0 {
			p.text.WriteString(gap)
		}
		if p.abridge && i == printEdge && n > 2*printEdge {
			p.text.WriteString("..." + gap)
			i = n - printEdge
		}
		p.print(axis+1, at+i*a.Strides[axis])
	}
	p.text.WriteByte(']')
}

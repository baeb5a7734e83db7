package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/quern/quern/internal/files/element"
)

// MaxFields is the usual bound on the fields, and the elements of integer lists, in one file. Two
// bytes can stand for a whole empty struct, so without one a small file could claim gigabytes.
const MaxFields = 1 << 21

// ErrTooManyFields is the error for a file that is over the bound.
var ErrTooManyFields = errors.New("it has too many fields")

const maxDepth = 16

// Starts reports whether a file, unless it is empty, starts with a field that a model can have.
func Starts(head []byte) bool {
	number, _, _ := protowire.ConsumeTag(head)
	return len(head) == 0 || 1 <= number && number <= modelOpset || number == modelMetadata || 20 <= number && number < 32
}

// Decode parses a file of at most so many fields. Tensors stay in data, which it
// spoils by moving them to where their floats can be used as they lie.
func Decode(data []byte, fields int) (*Model, error) {
	d := decoder{left: fields}
	m, hasGraph := &Model{Metadata: map[string]string{}}, false
	for f := range d.fields(data) {
		switch f.number {
		case modelIRVersion:
			m.IRVersion = d.int(f)
		case modelProducer:
			m.Producer = d.string(f)
		case modelGraph:
			d.graph(&m.Graph, d.bytes(f))
			hasGraph = true
		case modelOpset:
			d.opset(m, d.bytes(f))
		case modelMetadata:
			d.entry(m.Metadata, d.bytes(f))
		}
	}
	if !hasGraph {
		d.fail(errors.New("it holds no graph"))
	}
	if d.err != nil {
		return nil, d.err
	}
	return m, nil
}

// DecodeTensor is Decode for a tensor that is stored on its own.
func DecodeTensor(data []byte) (*Tensor, error) {
	d := decoder{left: MaxFields}
	t := d.tensor(data)
	return &t, d.err
}

// A decoder keeps the first error, after which it yields no more fields.
type decoder struct {
	err         error
	left, depth int
}

type field struct {
	number  protowire.Number
	typ     protowire.Type
	payload []byte // without the tag and the length
	counted []byte // with the length
}

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

func (d *decoder) count() {
	if d.left--; d.left < 0 {
		d.fail(ErrTooManyFields)
	}
}

func (d *decoder) fields(b []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		for len(b) > 0 && d.err == nil {
			number, typ, n := protowire.ConsumeTag(b)
			if n >= 0 {
				b = b[n:]
				n = protowire.ConsumeFieldValue(number, typ, b)
			}
			if n < 0 {
				d.fail(errors.New("a field is malformed or cut off"))
				return
			}
			f := field{number, typ, b[:n], b[:n]}
			if typ == protowire.BytesType {
				f.payload, _ = protowire.ConsumeBytes(b)
			}
			b = b[n:]
			if d.count(); !yield(f) {
				return
			}
		}
	}
}

// payload returns f's bytes if it has the given wire type. A list may also be packed.
func (d *decoder) payload(f field, typ protowire.Type, list bool) []byte {
	if f.typ != typ && (!list || f.typ != protowire.BytesType) {
		d.fail(fmt.Errorf("field %d has the wrong wire type", f.number))
		return nil
	}
	return f.payload
}

func (d *decoder) bytes(f field) []byte { return d.payload(f, protowire.BytesType, false) }

// aligned is bytes, moved back over their length to the place of a float32 if that is long enough.
func (d *decoder) aligned(f field) []byte {
	b := d.bytes(f)
	if at := len(f.counted) - len(b) - element.Skew(b); at >= 0 {
		return f.counted[at:][:copy(f.counted[at:], b)]
	}
	return b
}

func (d *decoder) string(f field) string { return string(d.bytes(f)) }

func (d *decoder) int(f field) int64 {
	v, _ := protowire.ConsumeVarint(d.payload(f, protowire.VarintType, false))
	return int64(v)
}

func (d *decoder) ints(list []int64, f field) []int64 {
	for b := d.payload(f, protowire.VarintType, true); len(b) > 0 && d.err == nil; d.count() {
		v, n := protowire.ConsumeVarint(b)
		if n < 0 {
			d.fail(errors.New("a list of integers is cut off"))
			break
		}
		list, b = append(list, int64(v)), b[n:]
	}
	return list
}

func (d *decoder) floats(list []float32, f field) []float32 {
	b := d.payload(f, protowire.Fixed32Type, true)
	if len(b)%4 != 0 {
		d.fail(errors.New("a list of floats is cut off"))
	}
	for ; len(b) >= 4; b = b[4:] {
		list = append(list, math.Float32frombits(binary.LittleEndian.Uint32(b)))
	}
	return list
}

func (d *decoder) opset(m *Model, b []byte) {
	domain, version := "", int64(0)
	for f := range d.fields(b) {
		switch f.number {
		case opsetDomain:
			domain = d.string(f)
		case opsetVersion:
			version = d.int(f)
		}
	}
	if standard(domain) {
		m.Opset = version
	}
}

func standard(domain string) bool { return domain == "" || domain == "ai.onnx" }

func (d *decoder) entry(into map[string]string, b []byte) {
	var key, value string
	for f := range d.fields(b) {
		switch f.number {
		case entryKey:
			key = d.string(f)
		case entryValue:
			value = d.string(f)
		}
	}
	into[key] = value
}

func (d *decoder) graph(g *Graph, b []byte) {
	if d.depth++; d.depth > maxDepth {
		d.fail(fmt.Errorf("its graphs nest over %d deep", maxDepth))
	}
	defer func() { d.depth-- }()
	for f := range d.fields(b) {
		switch f.number {
		case graphNode:
			g.Nodes = append(g.Nodes, d.node(d.bytes(f)))
		case graphInitializer:
			g.Initializers = append(g.Initializers, d.tensor(d.bytes(f)))
		case graphSparse:
			g.Sparse = true
		case graphInput:
			g.Inputs = append(g.Inputs, d.port(d.bytes(f)))
		case graphOutput:
			g.Outputs = append(g.Outputs, d.port(d.bytes(f)))
		}
	}
}

func (d *decoder) node(b []byte) (n Node) {
	for f := range d.fields(b) {
		switch f.number {
		case nodeInput:
			n.Inputs = append(n.Inputs, d.string(f))
		case nodeOutput:
			n.Outputs = append(n.Outputs, d.string(f))
		case nodeName:
			n.Name = d.string(f)
		case nodeOp:
			n.Op = d.string(f)
		case nodeAttribute:
			n.Attributes = append(n.Attributes, d.attribute(d.bytes(f)))
		case nodeDomain:
			if domain := d.string(f); !standard(domain) {
				n.Domain = domain
			}
		}
	}
	return n
}

func (d *decoder) attribute(b []byte) (a Attribute) {
	var (
		kind, i int64
		s       string
		t       Tensor
		g       Graph
		floats  []float32
		ints    []int64
		float   = []float32{0} // the last one counts
	)
	for f := range d.fields(b) {
		switch f.number {
		case attrName:
			a.Name = d.string(f)
		case attrType:
			kind = d.int(f)
		case attrFloat:
			float = d.floats(float, f)
		case attrInt:
			i = d.int(f)
		case attrString:
			s = d.string(f)
		case attrTensor:
			t = d.tensor(d.bytes(f))
		case attrGraph:
			d.graph(&g, d.bytes(f))
		case attrFloats:
			floats = d.floats(floats, f)
		case attrInts:
			ints = d.ints(ints, f)
		}
	}
	switch kind {
	case kindFloat:
		a.Value = float[len(float)-1]
	case kindInt:
		a.Value = i
	case kindString:
		a.Value = s
	case kindTensor:
		a.Value = new(t)
	case kindGraph:
		a.Value = new(g)
	case kindFloats:
		a.Value = floats
	case kindInts:
		a.Value = ints
	}
	return a
}

func (d *decoder) port(b []byte) (p Port) {
	for f := range d.fields(b) {
		switch f.number {
		case portName:
			p.Name = d.string(f)
		case portType:
			for f := range d.fields(d.bytes(f)) {
				if f.number == typeTensor {
					d.tensorType(&p, d.bytes(f))
				}
			}
		}
	}
	return p
}

func (d *decoder) tensorType(p *Port, b []byte) {
	for f := range d.fields(b) {
		switch f.number {
		case typeElement:
			p.Type = Type(d.int(f))
		case typeShape:
			p.Shaped = true
			for f := range d.fields(d.bytes(f)) {
				if f.number == shapeDim {
					p.Shape = append(p.Shape, d.dim(d.bytes(f)))
				}
			}
		}
	}
}

func (d *decoder) dim(b []byte) Dim {
	dim := Dim{Size: -1}
	for f := range d.fields(b) {
		switch f.number {
		case dimSize:
			dim.Size = max(d.int(f), -1)
		case dimName:
			dim.Name = d.string(f)
		}
	}
	return dim
}

func (d *decoder) tensor(b []byte) (t Tensor) {
	var ints []int64
	external, elsewhere := map[string]string{}, false
	for f := range d.fields(b) {
		switch f.number {
		case tensorName:
			t.Name = d.string(f)
		case tensorType:
			t.Type = Type(d.int(f))
		case tensorShape:
			t.Shape = d.ints(t.Shape, f)
		case tensorRaw:
			raw := d.aligned(f)
			t.Raw = raw[:len(raw):len(raw)] // so that no append writes into the file
		case tensorFloats:
			t.Raw = append(t.Raw, d.payload(f, protowire.Fixed32Type, true)...)
		case tensorDoubles:
			t.Raw = append(t.Raw, d.payload(f, protowire.Fixed64Type, true)...)
		case tensorInt32s, tensorInt64s:
			ints = d.ints(ints, f)
		case tensorExternal:
			d.entry(external, d.bytes(f))
		case tensorDataLocation:
			elsewhere = d.int(f) == 1
		}
	}
	for _, v := range ints {
		t.Raw = binary.LittleEndian.AppendUint64(t.Raw, uint64(v))[:len(t.Raw)+t.Type.Size()]
	}
	if elsewhere {
		t.External = external
	}
	return t
}

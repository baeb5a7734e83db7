package wire

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Encode returns the bytes of m's file. The same model always gives the same bytes.
func (m *Model) Encode() []byte {
	var b, opset message
	opset.string(opsetDomain, "")
	opset.int(opsetVersion, m.Opset)
	b.int(modelIRVersion, m.IRVersion)
	b.string(modelProducer, m.Producer)
	b.bytes(modelOpset, opset)
	b.entries(modelMetadata, m.Metadata)
	b.bytes(modelGraph, m.encode()) // last, so that a file cut between two fields is no model
	return b
}

type message []byte

func (b *message) int(number protowire.Number, v int64) {
	*b = protowire.AppendVarint(protowire.AppendTag(*b, number, protowire.VarintType), uint64(v))
}

func (b *message) float(number protowire.Number, v float32) {
	*b = protowire.AppendFixed32(protowire.AppendTag(*b, number, protowire.Fixed32Type), math.Float32bits(v))
}

func (b *message) bytes(number protowire.Number, v []byte) {
	*b = protowire.AppendBytes(protowire.AppendTag(*b, number, protowire.BytesType), v)
}

func (b *message) string(number protowire.Number, v string) { b.bytes(number, []byte(v)) }

func (b *message) entries(number protowire.Number, entries map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		var entry message
		entry.string(entryKey, key)
		entry.string(entryValue, entries[key])
		b.bytes(number, entry)
	}
}

func (g *Graph) encode() (b message) {
	for _, n := range g.Nodes {
		b.bytes(graphNode, n.encode())
	}
	b.string(graphName, "main")
	for _, t := range g.Initializers {
		b.bytes(graphInitializer, t.encode())
	}
	for _, p := range g.Inputs {
		b.bytes(graphInput, p.encode())
	}
	for _, p := range g.Outputs {
		b.bytes(graphOutput, p.encode())
	}
	return b
}

func (n *Node) encode() (b message) {
	for _, name := range n.Inputs {
		b.string(nodeInput, name)
	}
	for _, name := range n.Outputs {
		b.string(nodeOutput, name)
	}
	b.string(nodeName, n.Name)
	b.string(nodeOp, n.Op)
	for _, a := range n.Attributes {
		b.bytes(nodeAttribute, a.encode())
	}
	b.string(nodeDomain, n.Domain)
	return b
}

func (a *Attribute) encode() (b message) {
	b.string(attrName, a.Name)
	switch v := a.Value.(type) {
	case float32:
		b.float(attrFloat, v)
		b.int(attrType, kindFloat)
	case int64:
		b.int(attrInt, v)
		b.int(attrType, kindInt)
	case string:
		b.string(attrString, v)
		b.int(attrType, kindString)
	case *Tensor:
		b.bytes(attrTensor, v.encode())
		b.int(attrType, kindTensor)
	case *Graph:
		b.bytes(attrGraph, v.encode())
		b.int(attrType, kindGraph)
	case []float32:
		for _, f := range v {
			b.float(attrFloats, f)
		}
		b.int(attrType, kindFloats)
	case []int64:
		for _, i := range v {
			b.int(attrInts, i)
		}
		b.int(attrType, kindInts)
	default:
		panic(fmt.Sprintf("wire: attribute %s is a %T", a.Name, v))
	}
	return b
}

func (p *Port) encode() (b message) {
	var shape, tensor, typ message
	for _, d := range p.Shape {
		var dim message
		if d.Size >= 0 {
			dim.int(dimSize, d.Size)
		} else if d.Name != "" {
			dim.string(dimName, d.Name)
		}
		shape.bytes(shapeDim, dim)
	}
	tensor.int(typeElement, int64(p.Type))
	if p.Shaped {
		tensor.bytes(typeShape, shape)
	}
	typ.bytes(typeTensor, tensor)
	b.string(portName, p.Name)
	b.bytes(portType, typ)
	return b
}

func (t *Tensor) encode() (b message) {
	for _, size := range t.Shape {
		b.int(tensorShape, size)
	}
	b.int(tensorType, int64(t.Type))
	b.string(tensorName, t.Name)
	if t.External == nil {
		b.bytes(tensorRaw, t.Raw)
		return b
	}
	b.entries(tensorExternal, t.External)
	b.int(tensorDataLocation, 1)
	return b
}

package onnx

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"reflect"
	"slices"

	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/atomicfile"
	"github.com/quern/quern/internal/frozen"
	"github.com/quern/quern/internal/graph"
	"github.com/quern/quern/onnx/internal/wire"
)

// Files are written at the first opset that has every operator Quern needs (the last being
// Gelu), and the version of the file format that came with it.
const exportOpset, exportIRVersion = 20, 9

// Save writes m to an ONNX file. If it fails, any file that was at path is left whole.
func Save(path string, m *infer.Model) error {
	return atomicfile.Write(path, func(w io.Writer) error { return Write(w, m) })
}

// Write writes m as an ONNX file of opset 20, with the weights inside it and an open batch
// size. The same model always gives the same bytes.
func Write(w io.Writer, m *infer.Model) error {
	file, err := translate(frozen.GraphOf(m))
	if err != nil {
		return fmt.Errorf("onnx: %w", err)
	}
	data := file.Encode()
	if len(data) > maxFileSize {
		return fmt.Errorf("onnx: the model takes %d bytes, and a file must be under 2 GiB", len(data))
	}
	_, err = w.Write(data)
	return err
}

func translate(g *frozen.Graph) (*wire.Model, error) {
	types, err := g.Probe()
	if err != nil {
		return nil, err
	}
	shape := func(name string) []int { return types[0][name].Shape }
	w := &writer{
		file:  &wire.Model{IRVersion: exportIRVersion, Opset: exportOpset, Producer: "quern", Metadata: map[string]string{}},
		names: namespace{},
	}
	for name := range types[0] {
		w.names.unique(name)
	}
	for _, in := range g.Inputs {
		w.file.Inputs = append(w.file.Inputs, port(in.Name, types))
	}
	for _, name := range g.Outputs {
		w.file.Outputs = append(w.file.Outputs, port(name, types))
	}
	for _, name := range slices.Sorted(maps.Keys(g.Weights)) {
		w.file.Initializers = append(w.file.Initializers, floatTensor(name, g.Weights[name].Contiguous().Data(), shape(name)))
	}
	exports := exportsByName()
	for _, n := range g.Nodes {
		e, ok := exports[n.Op.Name()]
		if !ok {
			return nil, unsupported{"operation " + n.Op.Name()}
		}
		w.row, w.in, w.out, w.result = e.row, n.Inputs, n.Output, shape(n.Output)
		w.shapes = mapped(n.Inputs, shape)
		if e.write(w, n.Op); w.err != nil {
			return nil, w.err
		}
		w.last().Name, w.last().Outputs[0] = n.Output, n.Output
	}
	for _, field := range metadata(&g.Description) {
		if !reflect.ValueOf(field.value).Elem().IsZero() {
			w.describe(field.key, field.value)
		}
	}
	return w.file, w.err
}

// port describes a value, given the types at both of the probing batch sizes.
func port(name string, types [2]map[string]graph.Type) wire.Port {
	p := wire.Port{Name: name, Type: wire.Float32, Shaped: true}
	for i, size := range types[0][name].Shape {
		switch [2]int{size, types[1][name].Shape[i]} {
		case [2]int{size, size}:
			p.Shape = append(p.Shape, wire.Dim{Size: int64(size)})
		case frozen.Probes:
			p.Shape = append(p.Shape, wire.Dim{Size: -1, Name: "batch"})
		default:
			p.Shape = append(p.Shape, wire.Dim{Size: -1})
		}
	}
	return p
}

type rowExport struct {
	row string
	export
}

// exportsByName reads the table backwards.
func exportsByName() map[string]rowExport {
	exports := map[string]rowExport{}
	for row, op := range operators {
		for _, e := range op.writes {
			exports[e.name] = rowExport{row, e}
		}
	}
	return exports
}

// A writer builds a file one Quern operation at a time. The last node that an export
// emits gives the operation's result.
type writer struct {
	file  *wire.Model
	names namespace
	err   error
	spent int64 // see afford

	row    string // the ONNX operator in whose row the export is
	in     []string
	shapes [][]int // of in, at some batch size
	out    string
	result []int
}

func (w *writer) describe(key string, v any) {
	text, err := json.Marshal(v)
	if w.file.Metadata[key] = string(text); err != nil {
		w.err = err
	}
}

// afford reports whether an export may make a table of rows×cols numbers. Those of real
// networks are short, but a small model can describe an axis of any length.
func (w *writer) afford(rows, cols int) bool {
	if w.spent += int64(rows) * int64(cols); w.spent > 1<<24 {
		w.err = fmt.Errorf("node %.200q is too large to spell out in ONNX's operators", w.out)
	}
	return w.err == nil
}

func (w *writer) last() *wire.Node { return &w.file.Nodes[len(w.file.Nodes)-1] }

// emit adds a node and returns the name of its result.
func (w *writer) emit(op string, in ...string) string {
	name := w.names.unique(w.out + "/" + op)
	w.file.Nodes = append(w.file.Nodes, wire.Node{Name: name, Op: op, Inputs: in, Outputs: []string{name}})
	return name
}

// set gives the last node an attribute: a bool, int, []int or float32.
func (w *writer) set(name string, value any) {
	switch v := value.(type) {
	case bool:
		value = truth(v)
	case int:
		value = int64(v)
	case []int:
		value = toInt64s(v)
	}
	w.last().Attributes = append(w.last().Attributes, wire.Attribute{Name: name, Value: value})
}

func (w *writer) store(t wire.Tensor) string {
	t.Name = w.names.unique(w.out + "/constant")
	w.file.Initializers = append(w.file.Initializers, t)
	return t.Name
}

func (w *writer) floats(data []float32, shape ...int) string {
	return w.store(floatTensor("", data, shape))
}

func (w *writer) number(x float32) string { return w.floats([]float32{x}) }

func (w *writer) intTensor(data []int, shape ...int) string {
	return w.store(intTensor("", toInt64s(data), shape))
}

func (w *writer) ints(list ...int) string { return w.intTensor(list, len(list)) }

func floatTensor(name string, data []float32, shape []int) wire.Tensor {
	raw := make([]byte, 0, 4*len(data))
	for _, x := range data {
		raw = binary.LittleEndian.AppendUint32(raw, math.Float32bits(x))
	}
	return wire.Tensor{Name: name, Type: wire.Float32, Shape: toInt64s(shape), Raw: raw}
}

func intTensor(name string, data []int64, shape []int) wire.Tensor {
	raw := make([]byte, 0, 8*len(data))
	for _, i := range data {
		raw = binary.LittleEndian.AppendUint64(raw, uint64(i))
	}
	return wire.Tensor{Name: name, Type: wire.Int64, Shape: toInt64s(shape), Raw: raw}
}

package onnx

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/onnx/internal/wire"
)

// An int8 model is written with QuantizeLinear and DequantizeLinear around float operators, in
// the forms that ONNX Runtime fuses into its integer kernels.

// restateLevels rounds again what g only moves from a rounded value. That changes nothing, but
// other runtimes need each input of an integer kernel to say its levels.
func (w *writer) restateLevels(g *graph.Graph) {
	rounded := map[*graph.Value]bool{}
	for _, v := range g.Nodes {
		rounded[v.In[0]] = rounded[v.In[0]] || isRounded(v)
	}
	var nodes []*graph.Value
	for _, v := range g.Nodes {
		if x := v.In[0]; isRounded(x) && keepsLevels(v.Op) && !rounded[v] {
			moved := *v
			moved.Name = w.names.Unique(v.Name + "/moved")
			v.Op, v.In, nodes = x.Op, []*graph.Value{&moved}, append(nodes, &moved)
		}
		nodes = append(nodes, v)
	}
	g.Nodes = nodes
}

func isRounded(v *graph.Value) bool {
	_, ok := v.Op.(graph.Quantize)
	return ok
}

func keepsLevels(op graph.Op) bool {
	switch op := op.(type) {
	case graph.Pool:
		return op.Max
	case graph.Pad:
		return op.Value == 0
	case graph.Reshape:
		return true
	}
	return false
}

func writeQuantize(w *writer, op graph.Quantize) {
	scale, zero := w.number(op.Scale), w.store(wire.Tensor{Type: wire.Uint8, Raw: []byte{op.Zero}})
	w.emit("DequantizeLinear", w.emit(w.row, w.in[0], scale, zero), scale, zero)
}

func writeDynamicQuantize(w *writer, _ graph.DynamicQuantize) {
	w.emit("DequantizeLinear", w.dynamic(w.in[0])...)
}

// dynamic quantises x, and returns the integers, their scale and their zero point.
func (w *writer) dynamic(x string) []string {
	y := w.emit("DynamicQuantizeLinear", x)
	w.last().Outputs = []string{y, w.names.Unique(y + "/scale"), w.names.Unique(y + "/zero")}
	return slices.Clone(w.last().Outputs)
}

func writeDequantize(w *writer, op graph.Dequantize) {
	w.emit(w.row, w.weight8(w.node, false)...)
	w.set("axis", op.Axis)
}

func scalesOf(weight *graph.Value) []float32 { return weight.In[1].Weight.Contiguous().Data() }

// listShape is the shape of so many scales, of which one must be a scalar.
func listShape(count int) []int { return []int{count}[:min(count-1, 1)] }

// weight8 stores the integers of an 8-bit weight, its scales and its zero points.
func (w *writer) weight8(v *graph.Value, transpose bool) []string {
	store := func(values []int8, shape ...int) string {
		return w.store(wire.Tensor{Type: wire.Int8, Shape: toInt64s(shape), Raw: mapped(values, func(v int8) byte { return byte(v) })})
	}
	op, scales := v.Op.(graph.Dequantize), scalesOf(v)
	values, zeros, shape := op.Values(v.In[0].Weight.Contiguous().Data()), make([]int8, len(scales)), listShape(len(scales))
	if transpose {
		values, op.To = graph.Transposed(values, op.To[1]), []int{op.To[1], op.To[0]}
	}
	if len(v.In) == 3 {
		zeros = mapped(v.In[2].Weight.Contiguous().Data(), func(zero float32) int8 { return int8(zero) })
	}
	return []string{store(values, op.To...), w.floats(scales, shape...), store(zeros, shape...)}
}

// byOutput reports whether v is an 8-bit weight with one scale, or one for each output of a product.
func byOutput(v *graph.Value) bool {
	op, ok := v.Op.(graph.Dequantize)
	return ok && (op.Axis == 0 || len(scalesOf(v)) == 1)
}

// operands returns the inputs of a product. The bias of an 8-bit one is int32, in steps of the
// two scales' product, unless that would change it: then it is a float, which is reported.
func (w *writer) operands() (names []string, floatBias bool) {
	in := w.node.In
	op, ok := in[0].Op.(graph.Quantize)
	if !ok || len(in) < 3 || !byOutput(in[1]) || in[2].Weight == nil {
		return w.in, false
	}
	scales, raw := products(scalesOf(in[1]), []float32{op.Scale}), []byte{}
	for i, b := range in[2].Weight.Contiguous().Data() {
		scale := scales[i%len(scales)]
		steps := math.Round(float64(b) / float64(scale))
		if notScale(scale) || !(math.Abs(steps) <= math.MaxInt32) || b != 0 && !near(float32(steps)*scale, b) {
			return w.in, true
		}
		raw = binary.LittleEndian.AppendUint32(raw, uint32(int32(steps)))
	}
	shape := listShape(len(scales))
	bias := w.emit("DequantizeLinear", w.store(wire.Tensor{Type: wire.Int32, Shape: []int64{int64(len(raw) / 4)}, Raw: raw}),
		w.floats(scales, shape...), w.store(wire.Tensor{Type: wire.Int32, Shape: toInt64s(shape), Raw: make([]byte, 4*len(scales))}))
	w.set("axis", 0)
	return []string{w.in[0], w.in[1], bias}, false
}

// gemm writes a graph.Linear of a matrix.
func (w *writer) gemm() {
	in, apart := w.operands()
	if apart { // which lets ONNX Runtime multiply integers
		in = in[:2]
	}
	y := w.emit("Gemm", in...)
	if w.set("transB", 1); apart {
		w.emit("Add", y, w.in[2])
	}
}

// isDynamic reports whether v is a product that rounds its input to levels found in each call.
func isDynamic(v *graph.Value) bool {
	return v.In[0].Op == graph.DynamicQuantize{} && byOutput(v.In[1])
}

// matMul writes a graph.Linear without its bias.
func (w *writer) matMul() string {
	x, weight := w.node.In[0], w.node.In[1]
	op, ok := weight.Op.(graph.Dequantize)
	if !ok {
		return w.emit("MatMul", w.in[0], w.emit("Transpose", w.in[1]))
	}
	b := w.weight8(weight, true)
	if isDynamic(w.node) {
		a := w.dynamic(x.In[0].Name)
		return w.emit("Mul", w.cast(w.emit("MatMulInteger", a[0], b[0], a[2], b[2]), wire.Float32), w.emit("Mul", a[1], b[1]))
	}
	matrix := w.emit("DequantizeLinear", b...)
	w.set("axis", 1-op.Axis)
	return w.emit("MatMul", w.in[0], matrix)
}

// prune drops the nodes and constants that a product's export has written in another form.
func prune(g *wire.Graph) {
	read := map[string]bool{}
	var mark func(g *wire.Graph)
	needed := func(n wire.Node) bool { return slices.ContainsFunc(n.Outputs, func(y string) bool { return read[y] }) }
	mark = func(g *wire.Graph) {
		for _, p := range g.Outputs {
			read[p.Name] = true
		}
		for _, n := range slices.Backward(g.Nodes) {
			if !needed(n) {
				continue
			}
			for _, x := range n.Inputs {
				read[x] = true
			}
			for _, a := range n.Attributes {
				if branch, ok := a.Value.(*wire.Graph); ok {
					mark(branch)
				}
			}
		}
	}
	mark(g)
	g.Nodes = slices.DeleteFunc(g.Nodes, func(n wire.Node) bool { return !needed(n) })
	g.Initializers = slices.DeleteFunc(g.Initializers, func(t wire.Tensor) bool { return !read[t.Name] })
}

package infer

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/quern/quern/internal/frozen"
	"github.com/quern/quern/internal/meta"
	"github.com/quern/quern/internal/plan"
	"github.com/quern/quern/internal/simd"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/vision"
)

func init() {
	frozen.NewModel = func(g *frozen.Graph) (any, error) { return newModel(g, Limits{}) }
	frozen.GraphOf = func(m any) *frozen.Graph { return m.(*Model).graph }
}

// A Model is a frozen network. It never changes and is safe for concurrent use.
// It has no goroutines of its own, and needs no closing.
type Model struct {
	graph    *frozen.Graph
	shapes   map[string][]int // of every value
	limits   Limits
	executor *plan.Executor
}

// Batch stands in a [Port]'s shape for a size that follows the batch.
const Batch = frozen.Batch

// A Port is an input, output or inner layer of a model.
type Port struct {
	Name  string
	Shape []int
}

func newModel(g *frozen.Graph, limits Limits) (_ *Model, err error) {
	defer frozen.Recover(&err)
	if err := simd.Err(); err != nil {
		return nil, err
	}
	m := &Model{graph: g}
	if m.shapes, err = g.Shapes(); err != nil {
		return nil, fmt.Errorf("the model's graph is invalid: %.800w", err)
	}
	if err := m.checkDescription(); err != nil {
		return nil, err
	}
	program, err := plan.Compile(g)
	if err != nil {
		return nil, err
	}
	m.start(program, limits)
	return m, nil
}

// checkDescription reports preprocessing or class names that do not fit the graph.
func (m *Model) checkDescription() error {
	g := m.graph
	if p := g.Preprocess; p != nil {
		if err := p.Validate(); err != nil {
			return err
		}
		if len(g.Inputs) != 1 {
			return fmt.Errorf("preprocessing makes one input, and the model has %d", len(g.Inputs))
		}
		image := []int{p.Channels, p.Height, p.Width}
		if shape := g.Inputs[0].Shape; len(shape) != 4 || !slices.Equal(shape[1:], image) {
			return fmt.Errorf("preprocessing makes images of shape %v, and the model's input has shape %v", image, shape)
		}
	}
	if i := slices.IndexFunc(g.Classes, func(s string) bool { return !utf8.ValidString(s) }); i >= 0 {
		return fmt.Errorf("class name %q is not UTF-8", g.Classes[i])
	}
	return m.checkMeaning()
}

func (m *Model) port(name string) Port { return Port{name, slices.Clone(m.shapes[name])} }

// Inputs describes the tensors that [Model.Run] takes.
func (m *Model) Inputs() []Port {
	var ports []Port
	for _, in := range m.graph.Inputs {
		ports = append(ports, m.port(in.Name))
	}
	return ports
}

// Outputs describes the tensors that [Model.Run] returns.
func (m *Model) Outputs() []Port {
	var ports []Port
	for _, name := range m.graph.Outputs {
		ports = append(ports, m.port(name))
	}
	return ports
}

// Preprocess returns how images become the model's input, or nil if it does not say.
func (m *Model) Preprocess() *vision.Preprocess { return clonePreprocess(m.graph.Preprocess) }

func clonePreprocess(p *vision.Preprocess) *vision.Preprocess {
	if p == nil {
		return nil
	}
	c := *p
	c.Mean, c.Std = slices.Clone(p.Mean), slices.Clone(p.Std)
	return &c
}

// Classes returns the names of the first output's scores, if the model has them.
func (m *Model) Classes() []string { return slices.Clone(m.graph.Classes) }

// Info returns the shape of one sample of the first input, the classes, the preprocessing,
// and the images that the model was trained on.
func (m *Model) Info() Info {
	info := Info{Classes: m.Classes(), Preprocess: m.Preprocess(), Seen: m.graph.Seen}
	if in := m.Inputs(); len(in) > 0 && len(in[0].Shape) > 0 {
		info.Shape = in[0].Shape[1:]
	}
	return info
}

// Size returns how many numbers the model stores.
func (m *Model) Size() int {
	n := 0
	for _, w := range m.graph.Weights {
		n += w.Len()
	}
	return n
}

// Weights returns copies of the parameters and buffers that the model was frozen
// with, under their own names, for layers.LoadState.
func (m *Model) Weights() map[string]*tensor.Tensor {
	weights := map[string]*tensor.Tensor{}
	for name, w := range m.graph.Weights {
		if !strings.HasPrefix(name, constantPrefix) {
			weights[name] = w.Clone()
		}
	}
	return weights
}

// WithPreprocess returns m with other preprocessing, or with none if p is nil.
// The two models share their weights and their limits.
func (m *Model) WithPreprocess(p *vision.Preprocess) (*Model, error) {
	return m.described(func(d *meta.Description) { d.Preprocess = clonePreprocess(p) })
}

// WithClasses returns m with other class names. The two models share their weights and
// their limits. An [Embedding] whose values are given names becomes their scores.
func (m *Model) WithClasses(names []string) (*Model, error) {
	return m.described(func(d *meta.Description) {
		if d.Classes = slices.Clone(names); len(names) > 0 && d.Meaning == string(Embedding) {
			d.Meaning = ""
		}
	})
}

func (m *Model) described(change func(*meta.Description)) (*Model, error) {
	c, g := *m, *m.graph
	c.graph = &g
	change(&g.Description)
	if err := c.checkDescription(); err != nil {
		return nil, err
	}
	return &c, nil
}

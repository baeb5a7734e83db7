package layers

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/internal/arrays/state"
	"github.com/quern/quern/tensor"
)

// Parameters returns m's parameters in order of declaration, frozen ones
// included. One that several layers share is listed once.
func Parameters(m Module) []*autograd.Param {
	var params []*autograd.Param
	seen := map[*autograd.Param]bool{}
	for _, e := range entries(m) {
		if e.param != nil && !seen[e.param] {
			seen[e.param] = true
			params = append(params, e.param)
		}
	}
	return params
}

// State returns m's parameters and buffers by name, like PyTorch's state_dict.
// They are m's own tensors, not copies, and a shared one is there under each of
// its names.
func State(m Module) map[string]*tensor.Tensor {
	tensors := map[string]*tensor.Tensor{}
	for _, e := range entries(m) {
		tensors[e.name] = e.value
	}
	return tensors
}

// LoadState copies tensors into m by name. If any name is missing, extra or
// has the wrong shape, it changes nothing and its error counts them and names
// the first of each kind.
//
// The layers or tensors named in except keep their values, and whatever tensors
// holds under those names is ignored. So this loads all but a new head:
//
//	err := layers.LoadState(net, pretrained, layers.Head(net))
//
// LoadState drops the prefixes that PyTorch's wrappers add ("module.",
// "_orig_mod.") and batch norm's num_batches_tracked, which nothing here uses.
func LoadState(m Module, tensors map[string]*tensor.Tensor, except ...string) error {
	own := State(m)
	if err := checkNames(own, except); err != nil {
		return err
	}
	tensors = unwrap(maps.Clone(tensors), own)
	maps.DeleteFunc(tensors, func(name string, _ *tensor.Tensor) bool {
		layer, counter := strings.CutSuffix(name, "num_batches_tracked")
		return within(name, except) || counter && own[name] == nil && own[layer+"running_mean"] != nil
	})
	maps.DeleteFunc(own, func(name string, _ *tensor.Tensor) bool { return within(name, except) })
	if err := state.Copy(own, tensors); err != nil {
		return fmt.Errorf("layers: the weights do not fit the model: %w", err)
	}
	return nil
}

// unwrap strips wrappers' prefixes from the names until one of them is in own.
func unwrap(tensors, own map[string]*tensor.Tensor) map[string]*tensor.Tensor {
	for name := range tensors {
		if own[name] != nil {
			return tensors
		}
	}
	for _, prefix := range []string{"module.", "_orig_mod."} {
		inner := map[string]*tensor.Tensor{}
		for name, t := range tensors {
			if rest, ok := strings.CutPrefix(name, prefix); ok {
				inner[rest] = t
			}
		}
		if len(inner) > 0 && len(inner) == len(tensors) {
			return unwrap(inner, own)
		}
	}
	return tensors
}

// Head returns the name of the layer that holds m's last parameter, which in a
// classifier is the one with a row for each class: "fc" in a ResNet-18. If m holds
// that parameter itself, it is the parameter's name. It is empty if m has no
// inner layers.
func Head(m Module) string {
	all := entries(m)
	if !slices.ContainsFunc(all, func(e entry) bool { return strings.Contains(e.name, ".") }) {
		return ""
	}
	for _, e := range slices.Backward(all) {
		if e.param == nil {
			continue
		}
		if dot := strings.LastIndexByte(e.name, '.'); dot >= 0 {
			return e.name[:dot]
		}
		return e.name
	}
	return ""
}

// TrainOnly makes the named layers or parameters trainable, and sets Frozen on all of
// m's other parameters. A frozen [BatchNorm] keeps its running statistics too. The
// empty name stands for the whole of m, so TrainOnly(m, "") trains everything again.
func TrainOnly(m Module, names ...string) error {
	if err := checkNames(State(m), names); err != nil {
		return err
	}
	for _, p := range Parameters(m) {
		p.Frozen = true
	}
	for _, e := range entries(m) {
		if e.param != nil && within(e.name, names) {
			e.param.Frozen = false
		}
	}
	return nil
}

// within reports whether name is one of layers, or lies inside one.
func within(name string, layers []string) bool {
	return slices.ContainsFunc(layers, func(layer string) bool {
		return layer == "" || name == layer || strings.HasPrefix(name, layer+".")
	})
}

// checkNames catches a misspelt layer, which would otherwise just match nothing.
func checkNames(own map[string]*tensor.Tensor, layers []string) error {
	names := slices.Collect(maps.Keys(own))
	for _, layer := range layers {
		if !slices.ContainsFunc(names, func(name string) bool { return within(name, []string{layer}) }) {
			return fmt.Errorf("layers: the model has no weights under %q", layer)
		}
	}
	return nil
}

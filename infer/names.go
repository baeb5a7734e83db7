package infer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/quern/quern/internal/trace"
	"github.com/quern/quern/tensor"
)

// constantPrefix starts the name of a weight that the module has no name for.
const constantPrefix = "constant/"

// nameValues gives every node and output of a trace a different name. Weights
// keep theirs. A layer is named after its weight, as in "layer1.0.conv1", and a
// layer without one after the last that had one, as in "layer1.0.bn1/relu".
func nameValues(tr *trace.Trace, state map[string]*tensor.Tensor) (names, outputs []string) {
	uses := map[string]int{}
	unique := func(base string) string {
		name := base
		for uses[name] > 0 {
			uses[base]++
			name = fmt.Sprintf("%s#%d", base, uses[base])
		}
		uses[name] = 1
		return name
	}
	numbered := func(kind string, i, of int) string {
		if of > 1 {
			kind = fmt.Sprint(kind, i)
		}
		return unique(kind)
	}

	names = make([]string, len(tr.Nodes))
	owned := map[*tensor.Tensor]string{}
	for _, name := range slices.Sorted(maps.Keys(state)) {
		owned[state[name]] = cmp.Or(owned[state[name]], name)
	}
	for i, n := range tr.Nodes {
		if name := owned[n.Tensor]; n.Tensor != nil && name != "" {
			names[i] = unique(name)
		}
	}
	for k, i := range tr.Inputs {
		names[i] = numbered("input", k, len(tr.Inputs))
	}
	for k := range tr.Outputs {
		outputs = append(outputs, numbered("output", k, len(tr.Outputs)))
	}
	// A value that was labelled more than once keeps the shortest label.
	byLength := func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
	for _, name := range slices.SortedFunc(maps.Keys(tr.Names), byLength) {
		if i := tr.Names[name]; names[i] == "" && name != "" {
			names[i] = unique(name)
		}
	}

	layer, constants := "", 0
	for i, n := range tr.Nodes {
		weighted := false
		if len(n.In) > 1 && !tr.Nodes[n.In[1]].Variable {
			if name, ok := strings.CutSuffix(names[n.In[1]], ".weight"); ok && name != "" {
				layer, weighted = name, true
			}
		}
		switch {
		case names[i] != "":
		case n.Op == nil:
			constants++
			names[i] = unique(fmt.Sprint(constantPrefix, constants))
		case weighted:
			names[i] = unique(layer)
		default:
			names[i] = unique(strings.TrimPrefix(layer+"/"+n.Op.Name(), "/"))
		}
	}
	return names, outputs
}

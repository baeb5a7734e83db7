package graph

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
)

//go:generate go test -run Manual . -update

// registry holds the operations that a model file may name.
var registry = map[string]entry{}

type entry struct {
	op   Op
	spec Spec
}

// A Spec is what the file format says of some operations that differ only by name.
type Spec struct {
	Ops            []Op
	Inputs, Result string // in Markdown
	least, most    int    // inputs
}

// Specs covers the registry. The table in docs/format.md is made from it.
var Specs []Spec

// register lets a model file hold the operations, which take from least to most inputs.
// It is for init functions.
func register[T Op](least, most int, inputs, result string, ops ...T) {
	spec := Spec{Inputs: inputs, Result: result, least: least, most: most}
	for _, op := range ops {
		if _, taken := registry[op.Name()]; taken {
			panic("graph: two operations are named " + op.Name())
		}
		registry[op.Name()], spec.Ops = entry{op, spec}, append(spec.Ops, op)
	}
	Specs = append(Specs, spec)
}

// Names returns the names of the registered operations, sorted.
func Names() []string { return slices.Sorted(maps.Keys(registry)) }

// Encode returns op's attributes as a JSON object, or nil if it has none.
func Encode(op Op) (json.RawMessage, error) {
	if e, ok := op.(interface{ fused() bool }); ok && e.fused() || reflect.TypeOf(registry[op.Name()].op) != reflect.TypeOf(op) {
		return nil, fmt.Errorf("operation %q cannot be saved", op.Name())
	}
	if reflect.TypeOf(op).Kind() != reflect.Struct {
		return nil, nil
	}
	attributes, err := json.Marshal(op)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", op.Name(), err)
	}
	if string(attributes) == "{}" {
		return nil, nil
	}
	return attributes, nil
}

// Decode undoes Encode. An unknown attribute is an error; Apply checks the values.
func Decode(name string, attributes json.RawMessage) (Op, error) {
	op := registry[name].op
	if op == nil {
		return nil, fmt.Errorf("unknown operation %q", name)
	}
	if len(attributes) == 0 {
		return op, nil
	}
	p := reflect.New(reflect.TypeOf(op))
	p.Elem().Set(reflect.ValueOf(op))
	var into any = new(struct{})
	if p.Elem().Kind() == reflect.Struct {
		into = p.Interface()
	}
	d := json.NewDecoder(bytes.NewReader(attributes))
	d.DisallowUnknownFields()
	if err := d.Decode(into); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return p.Elem().Interface().(Op), nil
}

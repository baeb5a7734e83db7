package layers

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/quern/quern/autograd"
	"github.com/quern/quern/tensor"
)

// An entry is a parameter or a buffer under one of its names.
type entry struct {
	name  string
	value *tensor.Tensor
	param *autograd.Param // nil for a buffer
}

var (
	moduleType = reflect.TypeFor[Module]()
	namedType  = reflect.TypeFor[Named]()
	paramType  = reflect.TypeFor[*autograd.Param]()
	tensorType = reflect.TypeFor[*tensor.Tensor]()
)

// entries lists what m holds, in order of declaration. It panics on the two
// mistakes that would otherwise lose a parameter without a word.
func entries(m Module) []entry {
	w := walker{open: map[visit]bool{}}
	w.child(reflect.ValueOf(m), "", "")

	names, params := map[string]bool{}, map[uintptr]bool{}
	for _, e := range w.found {
		if names[e.name] {
			panic(fmt.Sprintf("layers: %T has two tensors named %q", m, e.name))
		}
		names[e.name] = true
		params[reflect.ValueOf(e.param).Pointer()] = true
	}
	for _, h := range w.hidden {
		if !params[h.addr] {
			panic(fmt.Sprintf("layers: parameter %q of %T is behind an unexported field, so it would be "+
				"neither trained nor saved: export the field, or freeze it and tag the field `quern:\"-\"`", h.name, m))
		}
	}
	return w.found
}

type walker struct {
	found  []entry
	hidden []hiddenParam
	open   map[visit]bool // the pointers being followed, to stop at a cycle
}

// A hiddenParam is a parameter reached through an unexported field.
type hiddenParam struct {
	name string
	addr uintptr
}

type visit struct {
	typ  reflect.Type
	addr uintptr
}

// child walks v, which its parent knows as key.
func (w *walker) child(v reflect.Value, parent, key string) {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if n := reflect.Indirect(v); n.IsValid() && n.Type() == namedType {
		key = n.FieldByName("Name").String()
	}
	w.walk(v, join(parent, key))
}

func (w *walker) walk(v reflect.Value, name string) {
	switch v.Kind() {
	case reflect.Pointer:
		w.pointer(v, name)
	case reflect.Interface:
		w.walk(v.Elem(), name)
	case reflect.Struct:
		if v.Type() == paramType.Elem() && v.CanAddr() {
			w.pointer(v.Addr(), name)
			return
		}
		w.fields(v, name)
	case reflect.Slice, reflect.Array:
		if v.Type().Elem().Kind() <= reflect.Complex128 {
			return // plain numbers, perhaps millions
		}
		for i := range v.Len() {
			w.child(v.Index(i), name, strconv.Itoa(i))
		}
	case reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		for _, key := range keys {
			w.child(v.MapIndex(key), name, fmt.Sprint(key))
		}
	default:
	}
}

func (w *walker) pointer(v reflect.Value, name string) {
	switch at := (visit{v.Type(), v.Pointer()}); {
	case v.IsNil() || w.open[at]:
	case at.typ == paramType && !v.CanInterface():
		w.hidden = append(w.hidden, hiddenParam{name, at.addr})
	case at.typ == paramType:
		p, _ := reflect.TypeAssert[*autograd.Param](v)
		w.found = append(w.found, entry{name, p.Value, p})
	case at.typ == tensorType:
		if v.CanInterface() {
			t, _ := reflect.TypeAssert[*tensor.Tensor](v)
			w.found = append(w.found, entry{name, t, nil})
		}
	default:
		w.open[at] = true
		w.walk(v.Elem(), name)
		delete(w.open, at)
	}
}

func (w *walker) fields(v reflect.Value, name string) {
	for f, value := range v.Fields() {
		switch tag := f.Tag.Get("quern"); {
		case tag == "-":
		case !f.IsExported() && !f.Anonymous && !holdsParams(f.Type, f.PkgPath, map[reflect.Type]bool{}):
		case tag != "":
			w.child(value, name, tag)
		case f.Anonymous:
			w.child(value, name, "")
		default:
			w.child(value, name, snakeCase(f.Name))
		}
	}
}

// holdsParams reports whether t is a parameter or a module, or is built from them
// by package pkg. Other unexported fields, such as a tape or an optimiser, are
// their owner's business and are never read.
func holdsParams(t reflect.Type, pkg string, seen map[reflect.Type]bool) bool {
	if t == paramType.Elem() || t.Implements(moduleType) || reflect.PointerTo(t).Implements(moduleType) {
		return true
	}
	if seen[t] || t.Name() != "" && t.PkgPath() != pkg {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return holdsParams(t.Elem(), pkg, seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if holdsParams(f.Type, pkg, seen) {
				return true
			}
		}
	default:
	}
	return false
}

func join(prefix, name string) string {
	if prefix == "" || name == "" {
		return prefix + name
	}
	return prefix + "." + name
}

// snakeCase turns RunningMean into running_mean, BN1 into bn1 and FCOut into fc_out.
func snakeCase(name string) string {
	var b strings.Builder
	runes := []rune(name)
	for i, r := range runes {
		if i > 0 && unicode.IsUpper(r) && runes[i-1] != '_' {
			if !unicode.IsUpper(runes[i-1]) || i+1 < len(runes) && unicode.IsLower(runes[i+1]) {
				b.WriteByte('_')
			}
		}
		b.WriteRune(unicode.ToLower(r))
	}
	return b.String()
}

package graph

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
)

// Expression returns the outermost operator of s and its operands. That of a constant or an
// open size is "". The others are "+", "*", "/", "min" and "max".
func (s Size) Expression() (operator string, a, b Size) {
	if !s.Known() && s.n != 0 {
		return "+", Size{term: s.term}, Fixed(s.n)
	}
	t := s.parts()
	return t.operator, t.a, t.b
}

var arithmetic = map[string]func(a, b Size) Size{"+": Size.Add, "*": Size.Mul, "/": Size.Div, "min": Size.Min, "max": Size.Max}

// A Binding gives open sizes their values. It also remembers what it has worked out.
type Binding map[Size]Size

// Size returns s with the binding's values in it.
func (b Binding) Size(s Size) Size {
	operator, x, y := s.Expression()
	if value, ok := b[s]; ok {
		return value
	} else if operator == "" {
		return s
	}
	b[s] = arithmetic[operator](b.Size(x), b.Size(y))
	return b[s]
}

// Shape returns s with the binding's values in it.
func (b Binding) Shape(s Shape) Shape {
	if s.Known() {
		return s
	}
	bound := make(Shape, len(s))
	for i, size := range s {
		bound[i] = b.Size(size)
	}
	return bound
}

// Match binds the open sizes in an input's shape, and reports whether that makes it the given one.
func (b Binding) Match(input Shape, given []int) bool {
	for i, size := range input[:min(len(input), len(given))] {
		if !b.Size(size).Known() {
			b[size] = Fixed(given[i])
		}
	}
	return slices.Equal(b.Shape(input), ShapeOf(given...))
}

// Op returns op with the binding's values in its attributes.
func (b Binding) Op(op Op) Op { return mapSizes(op, b.Size) }

// mapSizes returns op with f applied to each size among its attributes.
func mapSizes(op Op, f func(Size) Size) Op {
	v := reflect.ValueOf(op)
	if v.Kind() != reflect.Struct {
		return op
	}
	var mapped reflect.Value
	for i := range v.NumField() {
		var with any
		switch field := v.Field(i); field.Type() {
		case reflect.TypeFor[Size]():
			with = f(field.Interface().(Size))
		case reflect.TypeFor[Shape]():
			shape := append(Shape(nil), field.Interface().(Shape)...)
			for k, size := range shape {
				shape[k] = f(size)
			}
			with = shape
		default:
			continue
		}
		if !mapped.IsValid() {
			mapped = reflect.New(v.Type()).Elem()
			mapped.Set(v)
		}
		mapped.Field(i).Set(reflect.ValueOf(with))
	}
	if mapped.IsValid() {
		return mapped.Interface().(Op)
	}
	return op
}

// SizesOf lists the sizes among op's attributes.
func SizesOf(op Op) (sizes Shape) {
	mapSizes(op, func(s Size) Size { sizes = append(sizes, s); return s })
	return sizes
}

func (s Size) String() string {
	switch operator, a, b := s.Expression(); {
	case s.Known():
		return strconv.FormatInt(s.n, 10)
	case operator == "":
		return s.Name()
	case s.parts().length > 3:
		return "?"
	case len(operator) > 1:
		return fmt.Sprintf("%s(%v,%v)", operator, a, b)
	default:
		return fmt.Sprintf("(%v%s%v)", a, operator, b)
	}
}

// MarshalJSON writes a number, the name of an open size, or [operator, a, b].
func (s Size) MarshalJSON() ([]byte, error) { return json.Marshal(s.tree()) }

func (s Size) tree() any {
	if operator, a, b := s.Expression(); operator != "" {
		return []any{operator, a.tree(), b.tree()}
	} else if s.Known() {
		return s.n
	}
	return s.Name()
}

// UnmarshalJSON undoes MarshalJSON.
func (s *Size) UnmarshalJSON(text []byte) error {
	if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		*s = Fixed(n)
		return nil
	}
	var tree any
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	ok := bytes.Count(text, []byte(",")) <= 8*maxLength && d.Decode(&tree) == nil
	if *s = parse(tree, &ok); !ok {
		return fmt.Errorf("%.80q is not a size", text)
	}
	return nil
}

// parse undoes tree, or clears ok.
func parse(tree any, ok *bool) Size {
	switch t := tree.(type) {
	case json.Number:
		if n, err := t.Int64(); err == nil {
			return Fixed(n)
		}
	case string:
		if IsSizeName(t) {
			return Open(t)
		}
	case []any:
		if len(t) == 3 {
			if operator, _ := t[0].(string); arithmetic[operator] != nil {
				return arithmetic[operator](parse(t[1], ok), parse(t[2], ok))
			}
		}
	}
	*ok = false
	return Size{}
}

// IsSizeName reports whether an open size may be called so: a short word, fit for a message.
func IsSizeName(name string) bool {
	for i, c := range name {
		if c != '_' && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9' || i == 0) {
			return false
		}
	}
	return name != "" && len(name) <= 32
}

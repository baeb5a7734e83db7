package meta

import "reflect"

// IsNil reports whether a data set or a model is nil, or is a nil pointer, as a failed call leaves.
func IsNil(v any) bool {
	value := reflect.ValueOf(v)
	return v == nil || value.Kind() == reflect.Pointer && value.IsNil()
}

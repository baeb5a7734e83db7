package graph

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/quern/quern/internal/testing/manualtest"
)

func TestManualSpecifiesTheOperations(t *testing.T) {
	var rows []string
	for _, spec := range Specs {
		var names, attributes []string
		for _, op := range spec.Ops {
			names = append(names, "`"+op.Name()+"`")
		}
		slices.Sort(names)
		if typ := reflect.TypeOf(spec.Ops[0]); typ.Kind() == reflect.Struct {
			for _, field := range reflect.VisibleFields(typ) {
				if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
					attributes = append(attributes, "`"+name+"`")
				}
			}
		}
		rows = append(rows, fmt.Sprintf("| %s | %s | %s | %s |\n", strings.Join(names, ", "), spec.Inputs, strings.Join(attributes, ", "), spec.Result))
	}
	slices.Sort(rows)
	manualtest.Generated(t, "../../../docs/format.md", "| Operation | Inputs | Attributes | Result |\n|---|---|---|---|\n"+strings.Join(rows, ""))
}

package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"log"
	"path/filepath"
	"runtime"
	"slices"
)

// plumbing are the files that every instruction passes through.
var plumbing = []string{"origin.go", "main.go", "machine.go", "x86.go", "neon.go"}

// origin names the function that is describing the current instruction, or is empty.
func origin() string {
	var callers [64]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers[:])])
	for f, _ := frames.Next(); f.Function != "main.main"; f, _ = frames.Next() {
		if file := filepath.Base(f.File); !slices.Contains(plumbing, file) {
			return fmt.Sprintf("%s: %s", file, functionAt(file, f.Line))
		}
	}
	return ""
}

var (
	positions = token.NewFileSet()
	parsed    = map[string]*ast.File{}
)

// functionAt reads the name from the source, since a closure's symbol depends on what the compiler inlines.
func functionAt(file string, line int) (name string) {
	if parsed[file] == nil {
		f, err := parser.ParseFile(positions, file, nil, 0)
		if err != nil {
			log.Fatal(err)
		}
		parsed[file] = f
	}
	for _, decl := range parsed[file].Decls {
		if f, ok := decl.(*ast.FuncDecl); ok && positions.Position(f.Pos()).Line <= line {
			name = f.Name.Name
		}
	}
	return name
}

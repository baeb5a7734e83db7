package onnx

import "github.com/quern/quern/internal/work/frozen"

// A property is an entry of a file's metadata, and a pointer to what it holds as JSON.
type property struct {
	key   string
	value any
}

func metadata(d *frozen.Model, version *int) []property {
	return []property{
		{"quern.version", version},
		{"quern.preprocess", &d.Preprocess}, {"quern.classes", &d.Classes}, {"quern.meaning", &d.Meaning}, {"quern.seen", &d.Seen},
		{"quern.sizes", &d.Usual},
	}
}

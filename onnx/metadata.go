package onnx

import "github.com/quern/quern/internal/meta"

// A property is an entry of a file's metadata, and a pointer to what it holds as JSON.
type property struct {
	key   string
	value any
}

func metadata(d *meta.Description) []property {
	return []property{
		{"quern.preprocess", &d.Preprocess}, {"quern.classes", &d.Classes}, {"quern.meaning", &d.Meaning}, {"quern.seen", &d.Seen},
	}
}

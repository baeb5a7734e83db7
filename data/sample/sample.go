package sample

import (
	"context"
	"embed"

	"github.com/quern/quern/data"
)

//go:generate go run cut.go /usr/share/datasets/fashion-mnist

//go:embed fashion
var files embed.FS

// Open returns the training and test sets, as [data.Open] does for a path.
func Open(ctx context.Context, opts data.Options) (*data.Sets, error) {
	return data.OpenFS(ctx, files, opts)
}

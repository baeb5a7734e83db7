// Package sample is a small data set built into the module, for trying things out:
// 3,000 training and 1,000 test images of Fashion-MNIST, grey and 28×28, with
// equally many of each of ten kinds of clothing. Importing it adds 1.8 MB to a program.
//
// Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf, © 2017 Zalando SE,
// under the MIT licence in fashion/LICENSE.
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

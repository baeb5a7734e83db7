package tensorio

import (
	"bytes"
	"io"

	"github.com/quern/quern/internal/files/limit"
	"github.com/quern/quern/internal/files/matfile"
	"github.com/quern/quern/tensor"
)

// variableCost is about the memory that a variable takes, apart from its name,
// shape and values. Counting it bounds a file of millions of empty variables.
const variableCost = 1 << 10

// ReadMAT reads a MATLAB file of level 5, as MATLAB's save writes it by default or
// with -v6, and SciPy's savemat does. It returns the real numeric and logical arrays
// by name, with MATLAB's shapes: x.At(i, j) is x(i+1, j+1), and a vector is N×1 or 1×N.
//
// The other variables are passed over. Skipped says what each is: "char", "cell",
// "struct", "sparse", "complex", "object", "function" or "unknown".
func ReadMAT(r io.Reader, opts ...Option) (arrays map[string]*tensor.Tensor, skipped map[string]string, err error) {
	b := newBudget(opts)
	size, ok := limit.Remaining(r)
	if !ok {
		file, err := io.ReadAll(io.LimitReader(r, b.Max))
		if err != nil {
			return nil, nil, err
		}
		if int64(len(file)) >= b.Max {
			return nil, nil, b.Exceeded("the stream's length")
		}
		r, size = bytes.NewReader(file), int64(len(file))
	}
	arrays, skipped = map[string]*tensor.Tensor{}, map[string]string{}
	err = matfile.Walk(r, size, func(v matfile.Variable) (err error) {
		if err := b.Spend(uint64(variableCost + len(v.Name) + 16*len(v.Shape) + 4*v.Len)); err != nil {
			return err
		}
		// Of two variables with one name, the later counts.
		if v.Other != "" {
			delete(arrays, v.Name)
			skipped[v.Name] = v.Other
			return nil
		}
		delete(skipped, v.Name)
		arrays[v.Name], err = readColumnMajor(v.Values, v.Shape)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	return arrays, skipped, nil
}

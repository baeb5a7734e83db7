package quantize_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/quern/quern/data"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/quantize"
)

func newRand() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func encode(m *infer.Model) []byte {
	var file bytes.Buffer
	return must.Get(&file, m.Write(&file)).Bytes()
}

// convert returns m in int8, as it is after a trip through its file.
func convert(t *testing.T, m *infer.Model, samples data.Dataset, tolerance float64) (*infer.Model, *quantize.Report) {
	t.Helper()
	small, report, err := quantize.Int8(t.Context(), m, samples, quantize.Options{Tolerance: tolerance})
	if err != nil {
		t.Fatal(err)
	}
	return must.Get(infer.LoadBytes(encode(small))), report
}

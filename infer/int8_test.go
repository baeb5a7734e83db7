package infer_test

import (
	"bytes"
	"encoding/binary"
	"math"
	"regexp"
	"testing"

	"github.com/quern/quern/data"
	"github.com/quern/quern/infer"
	"github.com/quern/quern/internal/arrays/graph"
	"github.com/quern/quern/internal/work/frozen"
	"github.com/quern/quern/quantize"
	"github.com/quern/quern/tensor"
)

// int8File is that of smallModel, with every layer converted.
func int8File(tb testing.TB) []byte {
	samples := must(data.FromTensor(smallInput(32), nil, nil))
	m, _, err := quantize.Int8(tb.Context(), must(smallModel().WithPreprocess(nil)), samples, quantize.Options{Tolerance: math.Inf(1)})
	return encode(must(m, err))
}

func TestBadScalesAreRefused(t *testing.T) {
	file := int8File(t)
	withScales := func(scales ...float32) error {
		g := infer.Source(must(infer.LoadBytes(file))).Graph
		g = g.Cut(g.Outputs...)
		for _, w := range g.Weights() {
			if w.Name == "0.weight/scale" {
				*w = *graph.NewWeight(w.Name, tensor.From(scales, len(scales)))
			}
		}
		var changed bytes.Buffer
		_, err := infer.Read(must(&changed, (&frozen.Model{Graph: g}).Write(&changed)))
		return err
	}
	if err := withScales(1, 2, 3, 4); err != nil {
		t.Fatal(err)
	}
	for _, bad := range []float64{0, -1, 1e-40, math.NaN(), math.Inf(1)} {
		wantError(t, withScales(1, 1, 1, float32(bad)), "is not a positive number")
	}
	wantError(t, withScales(1, 1, 1), "do not fit axis 0")
	wantError(t, withScales(1, 1, 1, 1, 1), "do not fit axis 0")
}

func TestInconsistentInt8FilesAreRefused(t *testing.T) {
	file := int8File(t)
	for _, c := range []struct{ pattern, with, want string }{
		{`scale\\":([^,}]+)`, `0`, "is not a positive number"},
		{`scale\\":([^,}]+)`, `-1`, "is not a positive number"},
		{`scale\\":([^,}]+)`, `1e39`, "invalid"},
		{`zero\\":(\d+)`, `256`, "invalid"},
		{`shape\\":\[(4,3),3,3]`, `3,4`, "do not fit"},
		{`shape\\":\[4,3,3,3]()`, `,\"axis\":4`, "no axis 4"},
		{`"dtype":"I8","shape":\[(4,3),3,3]`, `3,4`, "must be I8"},
		{`"dtype":("I8","shape":\[4,3,3,3])`, `"F32","shape":[27]`, "must be I8"},
		{`"0.weight/scale":{"dtype":("F32","shape":\[4])`, `"I8","shape":[16]`, "invalid"},
		{`"0.bias":{"dtype":("F32","shape":\[4])`, `"I8","shape":[16]`, "must be I8"},
		{`"dtype":"(I8)"`, `U8`, ""},
		{`\\"0.weight\\",\\"(0.weight/scale)`, `input`, "invalid"},
	} {
		at := regexp.MustCompile(c.pattern).FindSubmatchIndex(file)
		if at == nil {
			t.Fatalf("the file has no %s", c.pattern)
		}
		_, err := infer.LoadBytes(spliced(file, at[2], at[3]-at[2], []byte(c.with)))
		wantError(t, err, c.want)
	}
	for i := 0; i < len(file); i += 7 {
		flipped := bytes.Clone(file)
		flipped[i] ^= 1 << (i % 8)
		if _, err := infer.LoadBytes(flipped); err == nil {
			t.Fatalf("the file loads with a bit of byte %d flipped", i)
		}
	}
}

func TestEveryNumberInAnInt8HeaderMayBeWrong(t *testing.T) {
	file, loaded := int8File(t), 0
	for _, at := range regexp.MustCompile(`[\[,:](-?[\d.]+)`).FindAllSubmatchIndex(file[:8+binary.LittleEndian.Uint64(file)], -1) {
		for _, n := range []string{"-1", "0", "2", "255", "1e-30", "1e30", "2147483647"} {
			changed := spliced(file, at[2], at[3]-at[2], []byte(n))
			if _, err := infer.LoadBytes(changed); err == nil {
				loaded++
			}
			loadAndRun(t, changed)
		}
	}
	if loaded == 0 {
		t.Error("no change got past the checksum")
	}
}

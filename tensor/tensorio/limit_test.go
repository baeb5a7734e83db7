package tensorio

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quern/quern/internal/files/matfile/mattest"
	"github.com/quern/quern/internal/testing/captest"
	"github.com/quern/quern/internal/testing/must"
	"github.com/quern/quern/tensor"
)

func TestMaxBytes(t *testing.T) {
	b := mattest.Builder{Compressed: true}
	zeros := func(name string) []byte { return b.Array(name, mattest.Double, []int32{100, 50}, make([]uint8, 5000)) }
	var npy, safetensors bytes.Buffer
	must.Succeed(t, WriteNPY(&npy, tensor.New(10000)))
	must.Succeed(t, WriteSafetensors(&safetensors, map[string]*tensor.Tensor{"a": tensor.New(5000), "b": tensor.New(5000)}, nil))
	for limit, want := range map[int]error{39_999: ErrTooLarge, 43_000: nil} {
		_, errNPY := ReadNPY(bytes.NewReader(npy.Bytes()), MaxBytes(limit))
		_, _, errSafetensors := ReadSafetensors(bytes.NewReader(safetensors.Bytes()), MaxBytes(limit))
		_, _, errMAT := ReadMAT(bytes.NewReader(b.File(zeros("a"), zeros("b"))), MaxBytes(limit))
		for i, err := range []error{errNPY, errSafetensors, errMAT} {
			if !errors.Is(err, want) {
				t.Errorf("reader %d with a limit of %d: %v", i, limit, err)
			}
		}
	}
}

func TestBombsAreRefused(t *testing.T) {
	var b mattest.Builder
	for name, c := range map[string]struct {
		build func() string
		size  int64 // to which zeros extend the file
		want  string
	}{
		"bytes.npy": {func() string { return npyFile("'|u1'", "True", "(20000, 20000)", "") }, 401e6, "too large"},
		"bytes.safetensors": {func() string {
			return safetensorsFile(`{"a":{"dtype":"U8","shape":[200000000],"data_offsets":[0,200000000]},`+
				`"b":{"dtype":"U8","shape":[200000000],"data_offsets":[200000000,400000000]}}`, "")
		}, 401e6, "too large"},
		"header.safetensors": {func() string { return string(le.AppendUint64(nil, maxHeader)) + "{" }, maxHeader + 8, "too large"},
		"keys.safetensors": {func() string {
			var keys strings.Builder
			for i := 0; keys.Len() < usualHeader-100; i++ {
				fmt.Fprintf(&keys, `"%x":"",`, i)
			}
			return safetensorsFile(`{"__metadata__":{`+keys.String()+`"":0}}`, "")
		}, 0, "damaged"},
		"compressed.mat": {func() string {
			noise := make([]byte, 1<<20)
			_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
			x := b.Array("x", mattest.Double, []int32{15000, 17900}, noise)
			le.PutUint32(x[4:], 48+15000*17900)
			le.PutUint32(x[52:], 15000*17900)
			return string(b.File(b.Compress(x)))
		}, 0, "too large"},
		"variables.mat": {func() string {
			return string(b.File(bytes.Repeat(b.Array("x", mattest.Char, []int32{0, 0}), 1<<20)))
		}, 0, "too large"},
	} {
		t.Run(name, func(t *testing.T) {
			captest.Run(t, func(dir string) {
				file := c.build()
				must.Succeed(t, os.WriteFile(filepath.Join(dir, name), []byte(file), 0o666))
				must.Succeed(t, os.Truncate(filepath.Join(dir, name), max(c.size, int64(len(file)))))
			}, func(dir string) {
				var err error
				switch path := filepath.Join(dir, name); filepath.Ext(name) {
				case ".npy":
					_, err = LoadNPY(path)
				case ".mat":
					_, _, err = LoadMAT(path)
				default:
					_, _, err = LoadSafetensors(path)
				}
				wantError(t, name, c.want, err)
			})
		})
	}
}

func TestCostliestMAT(t *testing.T) {
	if os.Getenv("QUERN_SLOW") == "" {
		t.Skip("needs QUERN_SLOW")
	}
	const side = 16383 // just within the limit
	captest.Run(t, func(dir string) {
		b := mattest.Builder{Compressed: true}
		must.Succeed(t, os.WriteFile(filepath.Join(dir, "x.mat"), b.File(b.Array("x", mattest.Double, []int32{side, side}, make([]uint8, side*side))), 0o666))
	}, func(dir string) {
		_, _, err := LoadMAT(filepath.Join(dir, "x.mat"))
		must.Succeed(t, err)
	})
}

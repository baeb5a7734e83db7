// Package container reads and writes Quern's models and checkpoints: safetensors files whose
// metadata hold a version and a checksum. docs/format.md specifies both.
package container

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"strconv"

	"github.com/quern/quern/internal/files/limit"
	"github.com/quern/quern/tensor"
	"github.com/quern/quern/tensor/tensorio"
)

// ErrOtherKind is the error for a sound safetensors file that is not of the Format.
var ErrOtherKind = errors.New("the file is of another kind")

// A Format is one kind of file.
type Format struct {
	Kind               string // its name in errors
	VersionKey, SumKey string
	// OmitSum makes the checksum that of the file as it would be written without that entry.
	// Otherwise it is that of the very bytes, with zeros for its own digits.
	OmitSum bool
}

// A File is the contents of one.
type File struct {
	Version  int
	Tensors  map[string]*tensor.Tensor
	Int8     map[string]tensorio.Int8
	Metadata map[string]string
}

// Write writes file. The same contents always give the same bytes.
func (f Format) Write(w io.Writer, file File) (err error) {
	s := tensorio.Safetensors{Tensors: file.Tensors, Int8: file.Int8, Metadata: map[string]string{f.VersionKey: strconv.Itoa(file.Version)}}
	maps.Copy(s.Metadata, file.Metadata)
	if s.Metadata[f.SumKey], err = f.sum(s); err != nil {
		return err
	}
	return s.Write(w)
}

// sum encodes a file just for its checksum, which spares a copy of it.
func (f Format) sum(s tensorio.Safetensors) (string, error) {
	s.Metadata = maps.Collect(maps.All(s.Metadata))
	if s.Metadata[f.SumKey] = blank; f.OmitSum {
		delete(s.Metadata, f.SumKey)
	}
	sum := newChecksum(f.SumKey)
	err := s.Write(sum)
	return sum.finish(), err
}

// Read reads an undamaged file of at most the newest version.
func (f Format) Read(r io.Reader, newest int, opts ...tensorio.Option) (File, error) {
	stream, source := newChecksum(f.SumKey), r
	if !f.OmitSum {
		size, _ := limit.Remaining(r)
		source = sized{io.TeeReader(r, stream), int(min(size, math.MaxInt))}
	}
	s := tensorio.Safetensors{Int8: map[string]tensorio.Int8{}}
	err := s.Read(source, opts...)
	metadata := s.Metadata
	sum, stored := stream.finish(), metadata[f.SumKey]
	if err == nil && f.OmitSum {
		sum, err = f.sum(s)
	}
	switch version, malformed := strconv.Atoi(metadata[f.VersionKey]); {
	case err != nil:
		return File{}, fmt.Errorf("cannot read a %s: %w", f.Kind, err)
	case metadata[f.VersionKey] == "" && (stored == "" || stored == sum):
		return File{}, ErrOtherKind
	case version > newest: // which may have another kind of checksum
		return File{}, fmt.Errorf("the %s is in format version %d, and this Quern reads up to version %d: upgrade Quern", f.Kind, version, newest)
	case stored != sum:
		return File{}, errors.New("the file is damaged: its checksum does not match")
	case malformed != nil || version < min(newest, 1):
		return File{}, fmt.Errorf("%.20q is not a format version", metadata[f.VersionKey])
	default:
		return File{version, s.Tensors, s.Int8, metadata}, nil
	}
}

// sized tells tensorio how much to expect.
type sized struct {
	io.Reader
	size int
}

func (s sized) Len() int { return s.size }

package tensorio

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/quern/quern/internal/files/element"
	"github.com/quern/quern/tensor"
)

const (
	npyMagic     = "\x93NUMPY"
	zipMagic     = "PK\x03\x04"
	maxNPYHeader = 1 << 16
)

// ReadNPY reads one array in NumPy's .npy format, versions 1 to 3: booleans,
// integers or floats of up to 64 bits, in either byte order, in C or Fortran
// order. It reads no further than the array's last byte.
func ReadNPY(r io.Reader, opts ...Option) (*tensor.Tensor, error) {
	text, err := readNPYHeader(r)
	if err != nil {
		return nil, err
	}
	h, err := parseNPYHeader(text)
	if err != nil {
		return nil, err
	}
	size := int64(h.count * h.number.Size)
	if err := newBudget(opts).Spend(4 * uint64(h.count)); err != nil {
		return nil, err
	}
	r, found, err := measure(r, size)
	if err != nil {
		return nil, err
	}
	if found < size {
		return nil, fmt.Errorf("the .npy file is cut off: shape %v needs %d bytes, found %d", h.shape, size, found)
	}
	read := readRowMajor
	if h.fortran {
		read = readColumnMajor
	}
	return read(element.Stream{Reader: r, Type: h.number, BigEndian: h.bigEndian}, h.shape)
}

// WriteNPY writes t in NumPy's .npy format, as float32 in C order.
func WriteNPY(w io.Writer, t *tensor.Tensor) error {
	dims := strings.ReplaceAll(strings.Trim(fmt.Sprint(t.Shape()), "[]"), " ", ", ")
	if t.Rank() == 1 {
		dims += ","
	}
	text := "{'descr': '<f4', 'fortran_order': False, 'shape': (" + dims + "), }"
	head := []byte(npyMagic + "\x01\x00")
	used := len(head) + 2 + len(text) + 1
	text += strings.Repeat(" ", -used&63) + "\n" // the data starts at a multiple of 64
	head = append(le.AppendUint16(head, uint16(len(text))), text...)
	if _, err := w.Write(head); err != nil {
		return err
	}
	return writeValues(w, t)
}

// readNPYHeader returns the Python dictionary that describes the array.
func readNPYHeader(r io.Reader) (string, error) {
	head, err := io.ReadAll(io.LimitReader(r, int64(len(npyMagic)+2)))
	switch {
	case err != nil:
		return "", err
	case bytes.HasPrefix(head, []byte(zipMagic)):
		return "", errors.New("not a .npy file but a zip archive, such as .npz: save one array with numpy.save")
	case len(head) < len(npyMagic)+2 || !bytes.HasPrefix(head, []byte(npyMagic)):
		return "", errors.New("not a .npy file")
	}

	var length [4]byte
	switch version := [2]byte(head[6:]); version {
	case [2]byte{1, 0}:
		_, err = io.ReadFull(r, length[:2])
	case [2]byte{2, 0}, [2]byte{3, 0}:
		_, err = io.ReadFull(r, length[:])
	default:
		return "", fmt.Errorf(".npy version %d.%d is not supported", version[0], version[1])
	}
	n := le.Uint32(length[:])
	if n > maxNPYHeader {
		return "", fmt.Errorf("a .npy header of %d bytes is too long", n)
	}
	text := make([]byte, n)
	if err == nil {
		_, err = io.ReadFull(r, text)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the .npy file is cut off in its header")
	}
	return string(text), err
}

type npyHeader struct {
	number             element.Type
	bigEndian, fortran bool
	shape              []int
	count              int
}

var (
	npyDescr = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:['"]([<>|=]?)(\w)([^'"]*)['"]|\[)`)
	npyOrder = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	npyShape = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([\d\s,L]*)\)`) // Python 2 wrote 3L
)

func parseNPYHeader(text string) (npyHeader, error) {
	descr, order, shape := npyDescr.FindStringSubmatch(text), npyOrder.FindStringSubmatch(text), npyShape.FindStringSubmatch(text)
	if descr == nil || order == nil || shape == nil {
		return npyHeader{}, errors.New("the .npy header is damaged: it needs descr, fortran_order and shape")
	}
	if descr[2] == "" {
		return npyHeader{}, errors.New("the .npy file holds records, not plain numbers: save one field")
	}
	if strings.ContainsAny(descr[2], "OSU") {
		return npyHeader{}, errors.New("the .npy file holds text or Python objects: save plain numbers, such as each class's number in place of its name")
	}
	size, _ := strconv.Atoi(descr[3]) // no element has size 0
	h := npyHeader{number: element.Type{Class: descr[2][0], Size: size}, bigEndian: descr[1] == ">", fortran: order[1] == "True"}
	if !h.number.Valid() || h.number.Class == element.BFloat {
		return npyHeader{}, fmt.Errorf("the .npy type %.30q is not supported: convert the array with astype('float32')", descr[2]+descr[3])
	}

	var dims []uint64
	for field := range strings.FieldsSeq(strings.ReplaceAll(shape[1], ",", " ")) {
		d, err := strconv.ParseUint(strings.TrimSuffix(field, "L"), 10, 64)
		if err != nil {
			return npyHeader{}, fmt.Errorf("the .npy shape has an invalid size %.30q", field)
		}
		dims = append(dims, d)
	}
	var err error
	h.shape, h.count, err = element.Shape(dims)
	return h, err
}

package matfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

// A file starts with 116 bytes of text, 8 for the subsystem's offset, 2 for the
// version, and the number that is "MI" when big-endian.
const headerSize = 128

const resave = `save it again with save("data.mat", "-v7")`

// errHDF5 is the error for a file saved with -v7.3.
var errHDF5 = errors.New("this is a MAT v7.3 file, which is HDF5: in MATLAB, load it and " + resave +
	`; in Python, scipy.io.savemat("data.mat", {k: v[()].T for k, v in h5py.File("old.mat").items() if isinstance(v, h5py.Dataset)})`)

// byteOrder checks a file's first bytes.
func byteOrder(head []byte) (binary.ByteOrder, error) {
	var order binary.ByteOrder
	switch mark := string(head[min(len(head), headerSize-2):]); {
	case isLevel4(head):
		return nil, errors.New("this is a MAT v4 file: in MATLAB or Octave, load it and " + resave)
	case bytes.HasPrefix(head, []byte("\x89HDF")):
		return nil, errHDF5
	case bytes.HasPrefix(head, []byte("# Created by Octave")), bytes.HasPrefix(head, []byte("# name:")), bytes.HasPrefix(head, []byte("Octave-1-")):
		return nil, errors.New("this is Octave's own format, not a MAT file: in Octave, load it and " + resave)
	case mark == "IM":
		order = binary.LittleEndian
	case mark == "MI":
		order = binary.BigEndian
	case len(head) < headerSize && bytes.HasPrefix(head, []byte("MATLAB")):
		return nil, errCutOff
	case len(head) > 0 && len(bytes.Trim(head, "0123456789.+-eE,; \t\r\n")) == 0:
		return nil, errors.New("this is a table of text, as save -ascii writes, not a MAT file: load it and " + resave)
	default:
		return nil, errors.New("not a MAT file")
	}
	switch version := order.Uint16(head[headerSize-4:]); version >> 8 {
	case 1:
		return order, nil
	case 2:
		return nil, errHDF5
	default:
		return nil, fmt.Errorf("MAT version %#04x is not supported", version)
	}
}

// isLevel4 recognises the five numbers that start a v4 matrix: a type of four
// decimal digits, rows, columns, whether it is complex, and the length of its name.
func isLevel4(head []byte) bool {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(head) >= 20 && order.Uint32(head) < 5000 && order.Uint32(head[12:]) <= 1 && order.Uint32(head[16:])-1 < maxField {
			return true
		}
	}
	return false
}

package mpi

import (
	"fmt"
	"slices"
	"strings"
	"unsafe"
)

// Handles and limits, as the MPICH ABI fixes them.
const (
	commWorld    = 0x44000000
	typeByte     = 0x4c00010d
	typeFloat    = 0x4c00040a
	typeInt64    = 0x4c00083a
	opMax        = 0x58000001
	opSum        = 0x58000003
	errorsReturn = 0x54000001

	threadFunneled = 1
	inPlace        = ^uintptr(0)
	statusIgnore   = 1

	maxErrorString   = 512
	maxVersionString = 8192
)

// A library holds the C functions in use, tagged with their names less "MPI_". All return
// an error code.
type library struct {
	GetLibraryVersion func(text *byte, length *int32) int32             `c:"Get_library_version"`
	ErrorString       func(code int32, text *byte, length *int32) int32 `c:"Error_string"`

	InitThread    func(argc, argv uintptr, required int32, provided *int32) int32 `c:"Init_thread"`
	SetErrhandler func(comm, handler int32) int32                                 `c:"Comm_set_errhandler"`
	Rank          func(comm int32, rank *int32) int32                             `c:"Comm_rank"`
	Size          func(comm int32, size *int32) int32                             `c:"Comm_size"`
	Finalize      func() int32                                                    `c:"Finalize"`

	Bcast      func(buf unsafe.Pointer, count, typ, root, comm int32) int32                             `c:"Bcast"`
	Allreduce  func(send uintptr, buf unsafe.Pointer, count, typ, op, comm int32) int32                 `c:"Allreduce"`
	Iallreduce func(send uintptr, buf unsafe.Pointer, count, typ, op, comm int32, request *int32) int32 `c:"Iallreduce"`
	Test       func(request, done *int32, status uintptr) int32                                         `c:"Test"`
}

const wanted = "Quern needs one with the MPICH ABI, such as MPICH, Intel MPI, MVAPICH or Cray MPICH"

// checkABI goes by the library's own account of itself, from the one call that takes no
// handle. Its file name proves nothing, and a wrong handle would crash it.
func (l *library) checkABI() error {
	var text [maxVersionString]byte
	l.GetLibraryVersion(&text[0], new(int32))
	version := oneLine(text[:])
	if slices.ContainsFunc([]string{"MPICH", "Intel(R) MPI", "MVAPICH"}, func(name string) bool { return strings.Contains(version, name) }) {
		return nil
	}
	return fmt.Errorf("the MPI library is %.40q, but %s", version, wanted)
}

// check turns a call's error code into an error.
func (l *library) check(code int32) error {
	if code == 0 {
		return nil
	}
	var text [maxErrorString]byte
	l.ErrorString(code, &text[0], new(int32))
	return fmt.Errorf("the library failed with code %d: %s", code, oneLine(text[:]))
}

// oneLine returns a C string with single spaces between its words.
func oneLine(text []byte) string {
	s, _, _ := strings.Cut(string(text), "\x00")
	return strings.Join(strings.Fields(s), " ")
}

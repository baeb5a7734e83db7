package mpi

import (
	"fmt"
	"slices"
	"strings"
	"unsafe"
)

// A handle is an int in the MPICH ABI, and a pointer in the others. A register passes either.
type handle = uintptr

// An abi is the values that a family of libraries gives to the constants in use.
type abi struct {
	commWorld, typeByte, typeFloat, typeInt64, opMax, opSum, errorsReturn handle

	inPlace, statusIgnore uintptr
	threadFunneled        int32
}

var (
	mpichABI    = abi{0x44000000, 0x4c00010d, 0x4c00040a, 0x4c00083a, 0x58000001, 0x58000003, 0x54000001, ^uintptr(0), 1, 1}
	standardABI = abi{0x101, 0x247, 0x210, 0x258, 0x23, 0x21, 0x143, 1, 0, 1024} // version 1, of MPI 5.0
)

// openMPIABI returns Open MPI's, whose handles are the addresses of variables.
func openMPIABI(address func(symbol string) uintptr) abi {
	at := func(name string) handle { return address("ompi_mpi_" + name) }
	return abi{at("comm_world"), at("byte"), at("float"), at("int64_t"), at("op_max"), at("op_sum"), at("errors_return"), 1, 0, 1}
}

// The largest in any ABI.
const (
	maxErrorString   = 512
	maxVersionString = 8192
)

// functions are the C functions in use, tagged with their names less "MPI_". All return
// an error code.
type functions struct {
	GetLibraryVersion func(text *byte, length *int32) int32             `c:"Get_library_version"`
	ErrorString       func(code int32, text *byte, length *int32) int32 `c:"Error_string"`

	InitThread    func(argc, argv uintptr, required int32, provided *int32) int32 `c:"Init_thread"`
	SetErrhandler func(comm, handler handle) int32                                `c:"Comm_set_errhandler"`
	Rank          func(comm handle, rank *int32) int32                            `c:"Comm_rank"`
	Size          func(comm handle, size *int32) int32                            `c:"Comm_size"`
	Finalize      func() int32                                                    `c:"Finalize"`

	Bcast      func(buf unsafe.Pointer, count int32, typ handle, root int32, comm handle) int32                 `c:"Bcast"`
	Allreduce  func(send uintptr, buf unsafe.Pointer, count int32, typ, op, comm handle) int32                  `c:"Allreduce"`
	Iallreduce func(send uintptr, buf unsafe.Pointer, count int32, typ, op, comm handle, request *handle) int32 `c:"Iallreduce"`
	Test       func(request *handle, done *int32, status uintptr) int32                                         `c:"Test"`
}

type library struct {
	functions
	abi
	unload func() error
}

const wanted = "Quern needs Open MPI, the standard ABI of MPI 5, or the MPICH ABI, as in MPICH, Intel MPI, MVAPICH and Cray MPICH"

// identify finds the ABI from the library's own account of itself, in calls that take no handle: its
// file name proves nothing, and a wrong handle would crash it. standard is what MPI_Abi_get_version gave.
func (l *library) identify(standard int32, address func(symbol string) uintptr) error {
	var text [maxVersionString]byte
	l.GetLibraryVersion(&text[0], new(int32))
	version := oneLine(text[:])
	switch {
	case standard == 1:
		l.abi = standardABI
	case address("ompi_mpi_comm_world") != 0:
		l.abi = openMPIABI(address)
	case standard <= 0 && slices.ContainsFunc([]string{"MPICH", "Intel(R) MPI", "MVAPICH"}, func(name string) bool { return strings.Contains(version, name) }):
		l.abi = mpichABI
	default:
		return fmt.Errorf("the MPI library is %.40q, but %s", version, wanted)
	}
	return nil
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

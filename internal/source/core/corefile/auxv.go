package corefile

import "example.com/unspool/internal/base/binread"

// Aux holds the entries of the auxiliary vector that locate things. Each is 0
// if absent.
type Aux struct {
	Entry, Phdr, Phnum uint64 // of the main program
	Interpreter        uint64 // the dynamic loader's load address
	VDSO               uint64
	Random, ExecName   uint64 // both point into the main thread's stack
	PageSize           uint64
}

// The tags of the auxiliary vector: AT_* in getauxval(3).
const (
	atNull        = 0
	atPhdr        = 3
	atPhnum       = 5
	atPagesz      = 6
	atBase        = 7
	atEntry       = 9
	atRandom      = 25
	atExecFn      = 31
	atSysinfoEhdr = 33
)

// ParseAux reads an auxiliary vector.
func ParseAux(data []byte) Aux {
	const entrySize = 16 // Elf64_auxv_t
	var a Aux
	for r := binread.New(data); r.Len() >= entrySize; {
		tag := r.U64()
		value := r.U64()
		switch tag {
		case atNull:
			return a
		case atPhdr:
			a.Phdr = value
		case atPhnum:
			a.Phnum = value
		case atPagesz:
			a.PageSize = value
		case atBase:
			a.Interpreter = value
		case atEntry:
			a.Entry = value
		case atRandom:
			a.Random = value
		case atExecFn:
			a.ExecName = value
		case atSysinfoEhdr:
			a.VDSO = value
		}
	}
	return a
}

// Package snapfile decodes and encodes the snapshot format, which
// docs/formats.md defines: a sequence of JSON objects, each describing a
// process or one sample of it. A [Decoder] reads them as [Object] values, and
// [Append] writes one.
//
// Nearly all of a snapshot is base64, over which encoding/json takes about ten
// times as long as the scanner here, which hands memory to encoding/base64
// straight from the read buffer. The scanner can give way to
// encoding/json/jsontext once the oldest supported Go has that package.
//
// Reading has three layers: JSON's syntax (scanner.go, string.go), the format's
// values such as addresses and memory (value.go, base64.go), and its objects
// (decode.go, elements.go, registers.go).
package snapfile

import (
	"example.com/unspool/cause"
	"example.com/unspool/machine"
	"example.com/unspool/sourceline"
	"example.com/unspool/unwind"
)

// The values of the key "snapshot".
const (
	versionWhole = 1 // each process object stands alone
	versionSlots = 2 // one may give only its changes from an earlier one
)

// MaxSlot is the highest number under which a process can be kept.
const MaxSlot = 4096

// Limits on one object.
const (
	// MaxMemory bounds the decoded bytes of all ranges together.
	MaxMemory = 256 << 20
	// MaxElements bounds each array: mappings, ranges, addresses, symbols.
	MaxElements = 1 << 20
	// MaxSteps is lower, as each step holds a set of registers.
	MaxSteps = 1 << 18
	// MaxString bounds a key, a path or a name.
	MaxString = 64 << 10
	// maxText bounds all paths and names together.
	maxText = 256 << 20
	// maxDepth bounds the nesting of a value under an unknown key.
	maxDepth = 1000
)

// An Object is a process or a sample.
type Object struct {
	IsProcess bool
	Arch      machine.Arch
	Memory    []machine.Bytes
	Attributes

	// Only a process has mappings.
	Mappings []Mapping

	// A process that has any of these is of version 2. Slots count from 1.
	KeepAs   int    // the slot in which to keep it
	BasedOn  int    // the slot of the process whose mappings and memory it starts from
	Unmapped []Span // what to take out of those mappings, before its own are added

	// Only a sample has the rest.
	Regs     machine.Regs // the zero value if there are none
	Recorded []Address
	Symbols  []Symbol
	Steps    []Step

	Interpreted []unwind.InterpretedFrame

	Goroutine *cause.Goroutine
	InCall    bool // the PC is a return address

	Cause Cause
}

// Attributes are the optional scalars. Those of a process are the defaults for
// its samples.
type Attributes struct {
	PID, TID, Signal int
	Time             int64
	Weight, PACMask  uint64
	Name, Event      string
	Executed         bool
}

// A Mapping is a row of /proc/PID/maps.
type Mapping struct {
	Start, End, Offset uint64
	Executable         bool
	Path               string // where the file is
	OriginalPath       string // what the process called it, if that differs
	BuildID            string // lower-case hexadecimal
	ByAddress          bool   // Offset counts from where the file is loaded, not from its start
}

// A Span is the addresses from Start up to End.
type Span struct{ Start, End uint64 }

// An Address is a frame that was walked before the snapshot was written.
type Address struct {
	PC    uint64
	Exact bool // an interrupted instruction, not a return address
}

// A Symbol names one address of code that has no file.
type Symbol struct {
	Addr uint64
	sourceline.Location
}

// A Step is the way from one frame to its caller, where the files do not tell it.
type Step struct {
	Addr, SP    uint64       // of the frame; Addr is as for a Symbol
	Caller      machine.Regs // the zero value if there is none
	Interrupted bool         // the caller's PC is no return address
}

// exactByDefault reports whether recorded[i] is an interrupted instruction when
// the sample does not say: the first address is, and so is the first in user
// space after the kernel's, which are in the upper half of the address space.
func exactByDefault(recorded []Address, i int) bool {
	return i == 0 || (recorded[i-1].inKernel() && !recorded[i].inKernel())
}

func (a Address) inKernel() bool { return int64(a.PC) < 0 }

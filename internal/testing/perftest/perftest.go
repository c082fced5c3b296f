// Package perftest writes recordings and jitdump files for tests: those of
// other processors, newer kernels and hardware that a test machine lacks.
//
// It shares nothing with the readers. Its numbers are those of the kernel's
// perf_event.h, and a test checks that perf reads what it writes.
package perftest

import (
	"encoding/binary"
	"encoding/hex"
)

// The bits of Event.Fields: PERF_SAMPLE_*.
const (
	IP = 1 << iota
	TID
	Time
	Addr
	Read
	Callchain
	ID
	CPU
	Period
	StreamID
	Raw
	BranchStack
	RegsUser
	StackUser
	Weight
	DataSrc
	Identifier

	// Flat, FramePointer and DWARF are what "perf record" asks for with no
	// call graph, and with each of two kinds.
	Flat         = IP | TID | Time | Period
	FramePointer = Flat | Callchain
	DWARF        = FramePointer | Addr | RegsUser | StackUser | DataSrc
)

// The bits of Event.Branches: PERF_SAMPLE_BRANCH_*.
const (
	BranchAny       = 1 << 3
	BranchCallStack = 1 << 11
	BranchHWIndex   = 1 << 17
	BranchCounters  = 1 << 19
)

// The markers in a callchain: PERF_CONTEXT_*.
const (
	ContextKernel       = 1<<64 - 128
	ContextUser         = 1<<64 - 512
	ContextUserDeferred = 1<<64 - 640
)

// The values of PERF_RECORD_MISC_CPUMODE.
const (
	Kernel      = 1
	User        = 2
	GuestKernel = 4
)

// An Event is a software event, and the layout of its records.
type Event struct {
	Name      string
	ID        uint64
	Config    uint64
	Fields    uint64
	Branches  uint64
	RegsMask  uint64
	StackRoom int
	Monotonic bool
}

// buffer builds little-endian data.
type buffer []byte

func (b buffer) u16(v uint16) buffer { return binary.LittleEndian.AppendUint16(b, v) }

func (b buffer) u32(values ...int) buffer {
	for _, v := range values {
		b = binary.LittleEndian.AppendUint32(b, uint32(v))
	}
	return b
}

func (b buffer) u64(values ...uint64) buffer {
	for _, v := range values {
		b = binary.LittleEndian.AppendUint64(b, v)
	}
	return b
}

// text appends s and from one to eight NULs.
func (b buffer) text(s string) buffer { return append(append(b, s...), make([]byte, 8-len(s)%8)...) }

// counted appends a perf_header_string.
func (b buffer) counted(s string) buffer { return b.u32(len(buffer{}.text(s))).text(s) }

// Record returns a record of any type.
func Record(kind int, misc uint16, body []byte) []byte {
	return append(buffer{}.u32(kind).u16(misc).u16(uint16(8+len(body))), body...)
}

// Round returns a PERF_RECORD_FINISHED_ROUND.
func Round() []byte { return Record(recordFinishedRound, 0, nil) }

// TimeConv returns a PERF_RECORD_TIME_CONV.
func TimeConv(shift, mult, zero uint64) []byte {
	return Record(recordTimeConv, 0, buffer{}.u64(shift, mult, zero))
}

// BuildID returns a PERF_RECORD_HEADER_BUILD_ID.
func BuildID(mode uint16, path, id string) []byte {
	raw, _ := hex.DecodeString(id)
	field := make([]byte, 24)
	field[20] = byte(copy(field[:20], raw))
	return Record(recordHeaderBuildID, mode|miscBuildIDSize, append(buffer{}.u32(-1), field...).text(path))
}

const attrSize = 128

func (e *Event) attr() buffer {
	const (
		software = 1
		period   = 1000
		// PERF_FORMAT_ID, GROUP, LOST and TOTAL_TIME_ENABLED
		readFormat = 1<<2 | 1<<3 | 1<<4 | 1<<0
	)
	const sampleIDAll, useClockID, clockMonotonic = 1 << 18, 1 << 25, 1
	flags := uint64(sampleIDAll)
	clock := 0
	if e.Monotonic {
		flags |= useClockID
		clock = clockMonotonic
	}
	b := buffer{}.u32(software, attrSize).u64(e.Config, period, e.Fields, readFormat, flags, 0, 0, 0, e.Branches, e.RegsMask).u32(e.StackRoom, clock)
	return append(b, make([]byte, attrSize-len(b))...)
}

// optional appends the values if the event's records hold the field.
func (e *Event) optional(b buffer, field uint64, values ...uint64) buffer {
	if e.Fields&field == 0 {
		return b
	}
	return b.u64(values...)
}

func pair(pid, tid int) uint64 { return uint64(uint32(pid)) | uint64(tid)<<32 }

// withSampleID returns one of the kernel's records that is not a sample. Those end
// in a sample_id.
func (e *Event) withSampleID(kind int, misc uint16, time uint64, b buffer) []byte {
	b = e.optional(b, TID, 0)
	b = e.optional(b, Time, time)
	b = e.optional(b, ID, e.ID)
	b = e.optional(b, StreamID, 0x51)
	b = e.optional(b, CPU, 1)
	return Record(kind, misc, e.optional(b, Identifier, e.ID))
}

// An Mmap is a PERF_RECORD_MMAP2, or for the kernel a PERF_RECORD_MMAP.
type Mmap struct {
	Time               uint64
	PID                int // -1 for the kernel
	Start, Len, Offset uint64
	Path               string
	Data               bool // not executable
	Major, Minor       int
	Inode, Generation  uint64
	BuildID            string // in place of those four
}

// Mmap returns the record of m.
func (e *Event) Mmap(m Mmap) []byte {
	b := buffer{}.u32(m.PID, max(m.PID, 0)).u64(m.Start, m.Len, m.Offset)
	if m.PID == -1 {
		return e.withSampleID(recordMmap, Kernel, m.Time, b.text(m.Path))
	}
	const protRead, protWrite, protExec = 1, 2, 4
	misc := uint16(User)
	prot := protRead | protExec
	if m.Data {
		misc |= miscMmapData
		prot = protRead | protWrite
	}
	if raw, _ := hex.DecodeString(m.BuildID); len(raw) > 0 {
		misc |= miscMmapBuildID
		b = append(append(b.u32(len(raw)), raw...), make([]byte, 20-len(raw))...)
	} else {
		b = b.u32(m.Major, m.Minor).u64(m.Inode, m.Generation)
	}
	const private = 2
	return e.withSampleID(recordMmap2, misc, m.Time, b.u32(prot, private).text(m.Path))
}

// Comm returns a PERF_RECORD_COMM that renames a thread.
func (e *Event) Comm(time uint64, pid, tid int, name string) []byte {
	return e.withSampleID(recordComm, 0, time, buffer{}.u32(pid, tid).text(name))
}

// Exec returns the PERF_RECORD_COMM of an exec.
func (e *Event) Exec(time uint64, pid int, name string) []byte {
	return e.withSampleID(recordComm, miscCommExec, time, buffer{}.u32(pid, pid).text(name))
}

// Fork returns a PERF_RECORD_FORK.
func (e *Event) Fork(time uint64, pid, tid, parent int) []byte {
	return e.withSampleID(recordFork, 0, time, buffer{}.u32(pid, parent, tid, parent).u64(time))
}

// Exit returns a PERF_RECORD_EXIT.
func (e *Event) Exit(time uint64, pid, tid int) []byte {
	return e.withSampleID(recordExit, 0, time, buffer{}.u32(pid, 1, tid, 1).u64(time))
}

// Lost returns a PERF_RECORD_LOST.
func (e *Event) Lost(time, n uint64) []byte {
	return e.withSampleID(recordLost, 0, time, buffer{}.u64(e.ID, n))
}

// Ksymbol returns the PERF_RECORD_KSYMBOL of a BPF program.
func (e *Event) Ksymbol(time, addr uint64, size int, name string, removed bool) []byte {
	var flags uint16
	if removed {
		flags = 1
	}
	return e.withSampleID(recordKsymbol, 0, time, buffer{}.u64(addr).u32(size).u16(1).u16(flags).text(name))
}

// Deferred returns a PERF_RECORD_CALLCHAIN_DEFERRED.
func (e *Event) Deferred(time, cookie uint64, chain ...uint64) []byte {
	return e.withSampleID(recordCallchainDeferred, User, time, buffer{}.u64(cookie, uint64(len(chain))).u64(chain...))
}

// A Sample is a PERF_RECORD_SAMPLE.
type Sample struct {
	Time      uint64
	PID, TID  int
	Mode      uint16 // User, if zero
	IP        uint64
	Period    uint64
	Counts    [][2]uint64 // value and event ID
	Callchain []uint64
	Branches  [][2]uint64 // from and to
	Raw       []uint64    // the raw data; arbitrary if nil
	Regs      []uint64
	SIMD      []uint64 // the four sizes and the data that PERF_SAMPLE_REGS_ABI_SIMD adds
	Stack     []byte
}

// Sample returns the record of s, with the fields that the event has. Those that a
// Sample lacks get arbitrary values, which a reader must step over.
func (e *Event) Sample(s Sample) []byte {
	b := e.optional(nil, Identifier, e.ID)
	b = e.optional(b, IP, s.IP)
	b = e.optional(b, TID, pair(s.PID, s.TID))
	b = e.optional(b, Time, s.Time)
	b = e.optional(b, Addr, 0xadd)
	b = e.optional(b, ID, e.ID)
	b = e.optional(b, StreamID, 0x51)
	b = e.optional(b, CPU, 1)
	b = e.optional(b, Period, s.Period)
	b = e.optional(b, Read, uint64(len(s.Counts)), 0x71)
	for _, c := range s.Counts {
		b = e.optional(b, Read, c[0], c[1], 0)
	}
	b = e.optional(b, Callchain, uint64(len(s.Callchain)))
	b = e.optional(b, Callchain, s.Callchain...)
	if s.Raw != nil {
		b = b.u32(8*len(s.Raw) + 4).u64(s.Raw...).u32(0)
	} else {
		b = e.optional(b, Raw, 12, 0x7a)
	}
	if e.Fields&BranchStack != 0 {
		b = e.branches(b, s.Branches)
	}
	const abi64, abiSIMD = 2, 4
	abi := uint64(abi64)
	if s.SIMD != nil {
		abi |= abiSIMD
	}
	if len(s.Regs) == 0 {
		b = e.optional(b, RegsUser, 0)
		b = e.optional(b, StackUser, 0)
	} else {
		b = e.optional(b, RegsUser, abi)
		b = e.optional(b, RegsUser, s.Regs...)
		b = e.optional(b, RegsUser, s.SIMD...)
		b = e.stack(b, s.Stack)
	}
	b = e.optional(b, Weight, 0x3e)
	b = e.optional(b, DataSrc, 0x5080021)
	if s.Mode == 0 {
		s.Mode = User
	}
	return Record(recordSample, s.Mode, b)
}

func (e *Event) branches(b buffer, branches [][2]uint64) buffer {
	b = b.u64(uint64(len(branches)))
	if e.Branches&BranchHWIndex != 0 {
		b = b.u64(0x1d)
	}
	for _, branch := range branches {
		b = b.u64(branch[0], branch[1], 2)
	}
	if e.Branches&BranchCounters != 0 {
		b = b.u64(make([]uint64, len(branches))...)
	}
	return b
}

func (e *Event) stack(b buffer, stack []byte) buffer {
	if e.Fields&StackUser == 0 {
		return b
	}
	room := make([]byte, e.StackRoom)
	used := copy(room, stack)
	return append(b.u64(uint64(len(room))), room...).u64(uint64(used))
}

package perfdata

import (
	"bytes"
	"encoding/hex"

	"example.com/unspool/internal/base/binread"
)

// The types of record: PERF_RECORD_*. Those from 64 up are perf's own, and
// have no sample_id.
const (
	recordMmap              = 1
	recordLost              = 2
	recordComm              = 3
	recordExit              = 4
	recordFork              = 7
	recordSample            = 9
	recordMmap2             = 10
	recordLostSamples       = 13
	recordKsymbol           = 17
	recordCallchainDeferred = 22

	recordUserTypeStart     = 64
	recordHeaderAttr        = 64
	recordHeaderTracingData = 66
	recordHeaderBuildID     = 67
	recordFinishedRound     = 68
	recordAuxtrace          = 71
	recordEventUpdate       = 78
	recordTimeConv          = 79
	recordHeaderFeature     = 80
	recordCompressed        = 81
	recordCompressed2       = 83
)

// The bits of perf_event_header.misc: PERF_RECORD_MISC_*.
const (
	miscCPUModeMask    = 7
	miscMmapData       = 1 << 13
	miscCommExec       = 1 << 13
	miscForkExec       = 1 << 13
	miscMmapBuildID    = 1 << 14
	miscBuildIDSize    = 1 << 15
	miscLostSamplesBPF = 1 << 15
)

const (
	protExec               = 4 // PROT_EXEC
	ksymbolFlagsUnregister = 1
	buildIDSize            = 20
)

// A Mode says whose code a record is about: PERF_RECORD_MISC_CPUMODE.
type Mode uint8

// The modes.
const (
	Unknown Mode = iota
	Kernel
	User
	Hypervisor
	GuestKernel
	GuestUser
)

// Guest reports whether the code is a virtual machine's.
func (m Mode) Guest() bool { return m == GuestKernel || m == GuestUser }

// A Record is a *Sample, *Mmap, *Comm, *Fork, *Exit, *Lost, *Ksymbol or *BuildID.
type Record interface{ record() }

// An Inode identifies a file on the recording machine. The zero Inode is unknown.
type Inode struct {
	Major, Minor uint32
	Number       uint64
	Generation   uint64 // 0 if unknown
}

// An Mmap is a new mapping, or a new protection for an old one.
type Mmap struct {
	Mode               Mode
	PID                int
	Start, Len, Offset uint64
	Exec               bool
	Path               string
	Inode              Inode
	BuildID            string // hexadecimal; read by the kernel from the mapped file
}

// A Comm names a thread.
type Comm struct {
	PID, TID int
	Name     string
	Exec     bool // the process has started another program
}

// A Fork is a new thread, in a new process if the PIDs differ.
type Fork struct {
	PID, TID, ParentPID, ParentTID int
	Existing                       bool // older than the recording: it has mappings of its own
}

// An Exit is the end of a thread.
type Exit struct{ PID, TID int }

// A Lost counts what the kernel had to drop.
type Lost struct {
	Records uint64 // of any type, for want of room in a ring buffer
	Samples uint64 // perf repeats here the samples among Records
}

// A Ksymbol is code that the kernel generated or freed, such as a BPF program.
type Ksymbol struct {
	Start, Len uint64
	Name       string
	Removed    bool
}

// A BuildID is what perf found at a path when it looked, which was after the
// file was mapped.
type BuildID struct {
	Mode     Mode
	Path, ID string
}

// deferred is the user half of a callchain, which the kernel walks on the way
// back to user space for all the samples that hold its cookie.
type deferred struct {
	cookie uint64
	chain  []uint64
}

func (*Sample) record()   {}
func (*Mmap) record()     {}
func (*Comm) record()     {}
func (*Fork) record()     {}
func (*Exit) record()     {}
func (*Lost) record()     {}
func (*Ksymbol) record()  {}
func (*BuildID) record()  {}
func (*deferred) record() {}

// parseRecord decodes any of the kernel's records but a sample. It returns nil
// for a type that has no bearing on stacks.
func parseRecord(h recordHeader, r *binread.Reader) Record {
	switch h.kind {
	case recordMmap, recordMmap2:
		return parseMmap(h, r)
	case recordComm:
		return &Comm{PID: pid(r), TID: pid(r), Name: string(r.CString()), Exec: h.misc&miscCommExec != 0}
	case recordFork:
		return &Fork{PID: pid(r), ParentPID: pid(r), TID: pid(r), ParentTID: pid(r), Existing: h.misc&miscForkExec != 0}
	case recordExit:
		process, _, thread := pid(r), pid(r), pid(r)
		return &Exit{PID: process, TID: thread}
	case recordLost:
		r.Skip(8) // id
		return &Lost{Records: r.U64()}
	case recordLostSamples:
		if h.misc&miscLostSamplesBPF == 0 { // otherwise the user's filter dropped them
			return &Lost{Samples: r.U64()}
		}
	case recordKsymbol:
		start, size, _, flags := r.U64(), r.U32(), r.U16(), r.U16()
		return &Ksymbol{Start: start, Len: uint64(size), Name: string(r.CString()), Removed: flags&ksymbolFlagsUnregister != 0}
	case recordCallchainDeferred:
		return &deferred{cookie: r.U64(), chain: appendWords(nil, r, r.U64())}
	}
	return nil
}

func parseMmap(h recordHeader, r *binread.Reader) *Mmap {
	m := &Mmap{Mode: h.mode(), PID: pid(r), Exec: h.misc&miscMmapData == 0}
	r.Skip(4) // tid
	m.Start, m.Len, m.Offset = r.U64(), r.U64(), r.U64()
	if h.kind == recordMmap2 {
		if h.misc&miscMmapBuildID != 0 {
			size := int(r.U32() & 0xff)
			id := r.Bytes(buildIDSize)
			m.BuildID = hex.EncodeToString(id[:min(size, len(id))])
		} else {
			m.Inode = Inode{Major: r.U32(), Minor: r.U32(), Number: r.U64(), Generation: r.U64()}
		}
		// perf leaves the protection zero in the kernel mappings it makes up.
		if prot := r.U32(); prot != 0 {
			m.Exec = prot&protExec != 0
		}
		r.Skip(4) // flags
	}
	m.Path = string(r.CString())
	return m
}

// parseBuildID decodes a perf_record_header_build_id.
func parseBuildID(h recordHeader, r *binread.Reader) *BuildID {
	r.Skip(4) // pid
	id, size := r.Bytes(buildIDSize), int(r.U32()&0xff)
	if h.misc&miscBuildIDSize == 0 {
		// Before Linux 5.11 a short ID was padded. Linkers make 8, 16 or 20 bytes.
		switch size = len(bytes.TrimRight(id, "\x00")); {
		case size > 16:
			size = buildIDSize
		case size > 8:
			size = 16
		case size > 0:
			size = 8
		}
	}
	return &BuildID{Mode: h.mode(), ID: hex.EncodeToString(id[:min(size, len(id))]), Path: paddedString(r.Rest())}
}

func pid(r *binread.Reader) int { return int(int32(r.U32())) }

// paddedString returns the text before the first NUL, if there is one.
func paddedString(b []byte) string {
	b, _, _ = bytes.Cut(b, []byte{0})
	return string(b)
}

// array returns a Reader over the next n elements of the given size.
func array(r *binread.Reader, n, size uint64) binread.Reader {
	if n > uint64(r.Len())/size {
		r.Fail()
		return binread.Reader{}
	}
	return binread.New(r.Bytes(n * size))
}

func appendWords(dst []uint64, r *binread.Reader, n uint64) []uint64 {
	for a := array(r, n, 8); a.Len() > 0; {
		dst = append(dst, a.U64())
	}
	return dst
}

package perfdata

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
	miscExactIP        = 1 << 14
	miscMmapBuildID    = 1 << 14
	miscBuildIDSize    = 1 << 15
	miscLostSamplesBPF = 1 << 15
)

const (
	protExec               = 4  // PROT_EXEC
	ksymbolFlagsUnregister = 1  // PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER
	buildIDSize            = 20 // the room that a record has for a build ID
)

// A Mode says whose code a record is about: PERF_RECORD_MISC_CPUMODE.
type Mode uint8

// The modes have the kernel's numbers.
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
	Time               uint64 // zero if it is not known
	Start, Len, Offset uint64
	Exec               bool
	Path               string
	Inode              Inode
	BuildID            string // hexadecimal; read by the kernel from the mapped file

	// Restated marks a record that a sampler made up, in case the kernel's was lost.
	Restated bool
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
	Time                           uint64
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

// A deferredCallchain is the user half of a callchain, which the kernel walks on
// the way back to user space for all the samples that hold its cookie.
type deferredCallchain struct {
	cookie uint64
	chain  []uint64
}

func (*Sample) record()            {}
func (*Mmap) record()              {}
func (*Comm) record()              {}
func (*Fork) record()              {}
func (*Exit) record()              {}
func (*Lost) record()              {}
func (*Ksymbol) record()           {}
func (*BuildID) record()           {}
func (*deferredCallchain) record() {}

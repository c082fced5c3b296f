package perfdata

import (
	"io"
	"iter"
	"math/bits"

	"example.com/unspool/internal/base/binread"
)

// The markers in a callchain: PERF_CONTEXT_*.
const (
	contextHV           = 1<<64 - 32
	contextKernel       = 1<<64 - 128
	contextUser         = 1<<64 - 512
	contextUserDeferred = 1<<64 - 640
	contextGuestKernel  = 1<<64 - 2176
	contextGuestUser    = 1<<64 - 2560
	contextMax          = 1<<64 - 4095
)

// The values of enum perf_sample_regs_abi.
const (
	regsABINone = 0
	regsABI32   = 1
)

// A Sample is one PERF_RECORD_SAMPLE. What its event does not record is zero.
type Sample struct {
	Event    *Event
	Mode     Mode
	PID, TID int
	Time     uint64
	IP       uint64
	Period   uint64
	Counts   []Count  // the group's counters, where one event samples for several
	Calls    []Call   // the LBR call stack, innermost first
	Regs     []uint64 // user registers, one for each bit of Event.RegsMask
	Compat   bool     // Regs are a 32-bit program's
	Stack    []byte   // the user stack, from the stack pointer up

	callchain []uint64
	copied    []byte  // storage for a Stack that cannot be read again
	inFile    section // where a Stack is that can
	file      io.ReaderAt
}

// A Count is the running total of one counter.
type Count struct {
	Event     *Event
	ID, Value uint64
}

// A Call is a call instruction and its target.
type Call struct{ From, To uint64 }

// A Link is one address of a callchain.
type Link struct {
	Addr  uint64
	Mode  Mode
	First bool // the interrupted instruction of its Mode, not a return address
}

// Callchain yields the addresses that the kernel walked, innermost first.
func (s *Sample) Callchain() iter.Seq[Link] {
	return func(yield func(Link) bool) {
		link := Link{Mode: s.Mode, First: true}
		for _, link.Addr = range s.callchain {
			switch {
			case link.Addr == contextUserDeferred:
				return // the rest was lost
			case link.Addr >= contextMax:
				link.Mode, link.First = modeOfContext(link.Addr), true
			case !yield(link):
				return
			default:
				link.First = false
			}
		}
	}
}

func modeOfContext(marker uint64) Mode {
	switch marker {
	case contextKernel:
		return Kernel
	case contextUser:
		return User
	case contextHV:
		return Hypervisor
	case contextGuestKernel:
		return GuestKernel
	case contextGuestUser:
		return GuestUser
	}
	return Unknown
}

// cookie returns the key of the deferred callchain that completes s, if any.
func (s *Sample) cookie() (uint64, bool) {
	if n := len(s.callchain); n >= 2 && s.callchain[n-2] == contextUserDeferred {
		return s.callchain[n-1], true
	}
	return 0, false
}

// complete puts a deferred callchain in the place of its cookie.
func (s *Sample) complete(d *deferred) {
	s.callchain = append(s.callchain[:len(s.callchain)-2], contextUser)
	s.callchain = append(s.callchain, d.chain...)
}

// footprint is about the memory that s holds.
func (s *Sample) footprint() int {
	const fixed = 256
	return fixed + cap(s.copied) + 8*(cap(s.callchain)+cap(s.Regs)) + 16*cap(s.Calls) + 24*cap(s.Counts)
}

// parseHead decodes the fields that come before the bytes of the stack, and
// returns the room that the record leaves for those. It reuses s's storage.
func (s *Sample) parseHead(r *binread.Reader, e *Event, events map[uint64]*Event) (stackRoom uint64) {
	*s = Sample{
		Event: e, Period: e.period,
		Counts: s.Counts[:0], Calls: s.Calls[:0], Regs: s.Regs[:0], callchain: s.callchain[:0], copied: s.copied[:0],
	}
	r.Skip(e.width(sampleIdentifier))
	if e.has(sampleIP) {
		s.IP = r.U64()
	}
	if e.has(sampleTID) {
		s.PID, s.TID = pid(r), pid(r)
	}
	if e.has(sampleTime) {
		s.Time = r.U64()
	}
	r.Skip(e.width(sampleAddr | sampleID | sampleStreamID | sampleCPU))
	if e.has(samplePeriod) {
		s.Period = r.U64()
	}
	if e.has(sampleRead) {
		s.parseCounts(r, events)
	}
	if e.has(sampleCallchain) {
		s.callchain = appendWords(s.callchain, r, r.U64())
	}
	if e.has(sampleRaw) {
		r.Skip(uint64(r.U32())) // the size includes the padding
	}
	if e.has(sampleBranchStack) {
		s.parseBranches(r)
	}
	if e.has(sampleRegsUser) {
		if abi := r.U64(); abi != regsABINone {
			s.Regs, s.Compat = appendWords(s.Regs, r, uint64(bits.OnesCount64(e.RegsMask))), abi == regsABI32
		}
	}
	if e.has(sampleStackUser) {
		return r.U64()
	}
	return 0
}

// parseCounts decodes a struct read_format.
func (s *Sample) parseCounts(r *binread.Reader, events map[uint64]*Event) {
	format := s.Event.readFormat
	times := words(format & (formatTotalTimeEnabled | formatTotalTimeRunning))
	size := 8 + words(format&(formatID|formatLost))
	if format&formatGroup == 0 {
		r.Skip(size + times)
		return
	}
	n := r.U64()
	r.Skip(times)
	for a := array(r, n, size); a.Len() > 0 && format&formatID != 0; a.Skip(size - 16) {
		value, id := a.U64(), a.U64()
		if e := events[id]; e != nil {
			s.Counts = append(s.Counts, Count{Event: e, ID: id, Value: value})
		}
	}
}

// parseBranches decodes a branch stack, and keeps it if it is a call stack.
func (s *Sample) parseBranches(r *binread.Reader) {
	const entrySize = 24 // from, to, flags
	kind, n := s.Event.branchType, r.U64()
	r.Skip(words(kind & branchHWIndex))
	for a := array(r, n, entrySize); a.Len() > 0 && kind&branchCallStack != 0; a.Skip(8) {
		s.Calls = append(s.Calls, Call{From: a.U64(), To: a.U64()})
	}
	if kind&branchCounters != 0 {
		array(r, n, 8)
	}
}

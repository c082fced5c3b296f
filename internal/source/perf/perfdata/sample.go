package perfdata

import (
	"io"
	"math"
	"math/bits"

	"example.com/unspool/internal/base/binread"
)

// The bits of enum perf_sample_regs_abi.
const (
	regsABINone = 0
	regsABI32   = 1 << 0
	regsABI64   = 1 << 1
	regsABISIMD = 1 << 2
)

// A Sample is one PERF_RECORD_SAMPLE. What its event does not record is zero.
type Sample struct {
	Event    *Event
	Mode     Mode
	PID, TID int
	Time     uint64
	IP       uint64
	ExactIP  bool // IP is the very instruction that caused the event
	Period   uint64
	Counts   []Count  // the group's counters, where one event samples for several
	Calls    []Call   // the LBR call stack, innermost first
	Regs     []uint64 // user registers, one for each bit of Event.RegsMask
	Compat   bool     // Regs are a 32-bit program's
	Stack    []byte   // the user stack, from the stack pointer up

	callchain []uint64 // addresses, and the markers between them

	// While the sample waits for its turn, a stack from a pipe is kept in
	// stackCopy. One from a file stays at stackSection in stackFile.
	stackCopy    []byte
	stackSection section
	stackFile    io.ReaderAt
}

// A Count is the running total of one counter.
type Count struct {
	Event     *Event
	ID, Value uint64
}

// A Call is a call instruction and its target.
type Call struct{ From, To uint64 }

// memorySize returns about how many bytes s holds.
func (s *Sample) memorySize() int {
	const structSize, callSize, countSize = 256, 16, 24
	words := cap(s.callchain) + cap(s.Regs)
	return structSize + cap(s.stackCopy) + wordSize*words + callSize*cap(s.Calls) + countSize*cap(s.Counts)
}

// parseHead decodes the fields that come before the bytes of the stack, and
// returns the room that the record leaves for those. It reuses s's storage.
func (s *Sample) parseHead(r *binread.Reader, e *Event, events map[uint64]*Event) (stackRoom uint64) {
	*s = Sample{
		Event:     e,
		Period:    e.period,
		Counts:    s.Counts[:0],
		Calls:     s.Calls[:0],
		Regs:      s.Regs[:0],
		callchain: s.callchain[:0],
		stackCopy: s.stackCopy[:0],
	}
	r.Skip(e.sizeOf(sampleIdentifier))
	if e.has(sampleIP) {
		s.IP = r.U64()
	}
	if e.has(sampleTID) {
		s.PID = readPID(r)
		s.TID = readPID(r)
	}
	if e.has(sampleTime) {
		s.Time = r.U64()
	}
	r.Skip(e.sizeOf(sampleAddr | sampleID | sampleStreamID | sampleCPU))
	if e.has(samplePeriod) {
		s.Period = r.U64()
	}
	if e.has(sampleRead) {
		s.parseCounts(r, events)
	}
	if e.has(sampleCallchain) {
		count := r.U64()
		s.callchain = appendWords(s.callchain, r, count)
	}
	if e.has(sampleRaw) {
		paddedSize := r.U32()
		raw := r.Bytes(uint64(paddedSize))
		if e.IsOffCPU() && !s.parseOffCPU(raw) {
			r.Fail()
		}
	}
	if e.has(sampleBranchStack) {
		s.parseBranches(r)
	}
	if e.has(sampleRegsUser) {
		s.parseUserRegs(r)
	}
	if e.has(sampleStackUser) {
		return r.U64()
	}
	return 0
}

// parseUserRegs decodes the field PERF_SAMPLE_REGS_USER.
func (s *Sample) parseUserRegs(r *binread.Reader) {
	abi := r.U64()
	if abi == regsABINone {
		return // a kernel thread has no user registers
	}
	if abi&^(regsABI32|regsABI64|regsABISIMD) != 0 {
		r.Fail() // a new bit may add fields, and so move the stack
		return
	}
	s.Regs = appendWords(s.Regs, r, uint64(bits.OnesCount64(s.Event.RegsMask)))
	s.Compat = abi&regsABI32 != 0
	if abi&regsABISIMD != 0 {
		skipSIMDRegs(r)
	}
}

// skipSIMDRegs passes over the vector and predicate registers, which follow the
// number of each and the words in one.
func skipSIMDRegs(r *binread.Reader) {
	vectors, vectorWords := r.U64(), r.U64()
	predicates, predicateWords := r.U64(), r.U64()
	// No record has room for more, and this keeps the products from overflowing.
	if max(vectors, vectorWords, predicates, predicateWords) > math.MaxUint16 {
		r.Fail()
		return
	}
	r.Skip(wordSize * (vectors*vectorWords + predicates*predicateWords))
}

// parseCounts decodes a struct read_format. Only the counters of a group are
// kept, and only if they have IDs by which to find their events.
func (s *Sample) parseCounts(r *binread.Reader, events map[uint64]*Event) {
	format := s.Event.readFormat
	timesSize := wordPerBit(format & (formatTotalTimeEnabled | formatTotalTimeRunning))
	counterSize := wordSize + wordPerBit(format&(formatID|formatLost))
	if format&formatGroup == 0 {
		r.Skip(counterSize + timesSize)
		return
	}
	count := r.U64()
	r.Skip(timesSize)
	counters := readArray(r, count, counterSize)
	if format&formatID == 0 {
		return
	}
	for counters.Len() > 0 {
		value := counters.U64()
		id := counters.U64()
		counters.Skip(wordPerBit(format & formatLost))
		if e := events[id]; e != nil {
			s.Counts = append(s.Counts, Count{Event: e, ID: id, Value: value})
		}
	}
}

// parseBranches decodes a branch stack, and keeps it if it is a call stack.
func (s *Sample) parseBranches(r *binread.Reader) {
	const entrySize = 24 // struct perf_branch_entry
	branchType := s.Event.branchType
	count := r.U64()
	r.Skip(wordPerBit(branchType & branchHWIndex))
	entries := readArray(r, count, entrySize)
	if branchType&branchCounters != 0 {
		// A word of counters for each entry follows, and is passed over.
		readArray(r, count, wordSize)
	}
	if branchType&branchCallStack == 0 {
		return
	}
	for entries.Len() > 0 {
		s.Calls = append(s.Calls, Call{From: entries.U64(), To: entries.U64()})
		entries.Skip(wordSize) // flags
	}
}

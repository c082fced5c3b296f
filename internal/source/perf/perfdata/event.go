package perfdata

import (
	"encoding/binary"
	"fmt"
	"math/bits"

	"example.com/unspool/internal/base/binread"
)

// The bits of perf_event_attr.sample_type: PERF_SAMPLE_*.
const (
	sampleIP          = 1 << 0
	sampleTID         = 1 << 1
	sampleTime        = 1 << 2
	sampleAddr        = 1 << 3
	sampleRead        = 1 << 4
	sampleCallchain   = 1 << 5
	sampleID          = 1 << 6
	sampleCPU         = 1 << 7
	samplePeriod      = 1 << 8
	sampleStreamID    = 1 << 9
	sampleRaw         = 1 << 10
	sampleBranchStack = 1 << 11
	sampleRegsUser    = 1 << 12
	sampleStackUser   = 1 << 13
	sampleIdentifier  = 1 << 16
)

// The bits of perf_event_attr.read_format: PERF_FORMAT_*.
const (
	formatTotalTimeEnabled = 1 << 0
	formatTotalTimeRunning = 1 << 1
	formatID               = 1 << 2
	formatGroup            = 1 << 3
	formatLost             = 1 << 4
)

// The bits of perf_event_attr.branch_sample_type: PERF_SAMPLE_BRANCH_*.
const (
	branchCallStack = 1 << 11
	branchHWIndex   = 1 << 17
	branchCounters  = 1 << 19
)

// The one-bit fields of perf_event_attr.
const (
	flagInherit     = 1 << 1
	flagFreq        = 1 << 10
	flagSampleIDAll = 1 << 18
	flagUseClockID  = 1 << 25
)

const (
	attrSizeVer0 = 64 // PERF_ATTR_SIZE_VER0
	attrSizeVer3 = 96 // the first with every field that we read
)

// An Event is one thing that was counted, and the layout of its samples.
type Event struct {
	Name     string
	RegsMask uint64 // the registers in Sample.Regs

	period     uint64 // 0 if it varies
	sampleType uint64
	readFormat uint64
	branchType uint64
	flags      uint64
}

// parseAttr decodes a perf_event_attr of any version: the fields that an old
// one lacks are zero.
func parseAttr(data []byte) *Event {
	var attr [attrSizeVer3]byte
	copy(attr[:], data)
	word := func(offset int) uint64 { return binary.LittleEndian.Uint64(attr[offset:]) }
	e := &Event{
		Name:       genericName(uint32(word(0)), word(8)),
		sampleType: word(24),
		readFormat: word(32),
		flags:      word(40),
		branchType: word(72),
		RegsMask:   word(80),
	}
	if e.flags&flagFreq == 0 {
		e.period = word(16)
	}
	return e
}

// genericNames holds perf's names for PERF_TYPE_HARDWARE and PERF_TYPE_SOFTWARE.
var genericNames = [][]string{
	{"cycles", "instructions", "cache-references", "cache-misses", "branches", "branch-misses",
		"bus-cycles", "stalled-cycles-frontend", "stalled-cycles-backend", "ref-cycles"},
	{"cpu-clock", "task-clock", "page-faults", "context-switches", "cpu-migrations", "minor-faults",
		"major-faults", "alignment-faults", "emulation-faults", "dummy", "bpf-output", "cgroup-switches"},
}

// genericName names an event of a recording that has lost its descriptions.
func genericName(kind uint32, config uint64) string {
	// A hybrid processor puts the PMU in the upper half of config.
	if n := uint32(config); kind < uint32(len(genericNames)) && n < uint32(len(genericNames[kind])) {
		return genericNames[kind][n]
	}
	return fmt.Sprintf("event-%d-%#x", kind, config)
}

// Inherited reports whether each thread has a counter of its own under one ID.
func (e *Event) Inherited() bool { return e.flags&flagInherit != 0 }

// has reports whether the event's samples hold a field.
func (e *Event) has(field uint64) bool { return e.sampleType&field != 0 }

// width returns the bytes that those of the one-word fields take which the
// event's samples hold.
func (e *Event) width(fields uint64) uint64 { return words(e.sampleType & fields) }

// words returns the size of one word for each bit of mask.
func words(mask uint64) uint64 { return 8 * uint64(bits.OnesCount64(mask)) }

// idOfSample returns the event ID in the body of a sample. perf gives it the
// same place in all the events of a recording.
func (e *Event) idOfSample(body []byte) uint64 {
	r := binread.New(body)
	switch {
	case e.has(sampleIdentifier):
	case e.has(sampleID):
		r.Skip(e.width(sampleIP | sampleTID | sampleTime | sampleAddr))
	default:
		return 0
	}
	return r.U64()
}

// idOfOther returns the event ID in the sample_id that ends any other record.
func (e *Event) idOfOther(body []byte) uint64 {
	switch {
	case e.has(sampleIdentifier):
		return e.trailing(body, sampleIdentifier)
	case e.has(sampleID):
		return e.trailing(body, sampleID|sampleStreamID|sampleCPU)
	}
	return 0
}

// timeOfOther returns the time in a record's sample_id, and whether it has one.
func (e *Event) timeOfOther(body []byte) (uint64, bool) {
	const fields = sampleTime | sampleID | sampleStreamID | sampleCPU | sampleIdentifier
	return e.trailing(body, fields), e.has(sampleTime) && e.flags&flagSampleIDAll != 0
}

// trailing returns the first of the fields with which a sample_id ends.
func (e *Event) trailing(body []byte, fields uint64) uint64 {
	if e.flags&flagSampleIDAll == 0 {
		return 0
	}
	r := binread.At(body, uint64(len(body))-e.width(fields))
	return r.U64()
}

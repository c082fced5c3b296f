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

// The sizes of perf_event_attr: PERF_ATTR_SIZE_VER*.
const (
	attrSizeVer0 = 64
	attrSizeVer3 = 96 // the first with every field that is read here
)

// The offsets of the fields of perf_event_attr.
const (
	attrType             = 0
	attrConfig           = 8
	attrSamplePeriod     = 16
	attrSampleType       = 24
	attrReadFormat       = 32
	attrFlags            = 40
	attrBranchSampleType = 72
	attrSampleRegsUser   = 80
	attrClockID          = 92
)

// wordSize is the size of most fields of a record.
const wordSize = 8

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
		Name:       genericName(uint32(word(attrType)), word(attrConfig)),
		sampleType: word(attrSampleType),
		readFormat: word(attrReadFormat),
		flags:      word(attrFlags),
		branchType: word(attrBranchSampleType),
		RegsMask:   word(attrSampleRegsUser),
	}
	// With flagFreq the same field is a frequency, and each sample has its own period.
	if e.flags&flagFreq == 0 {
		e.period = word(attrSamplePeriod)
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

// sizeOf returns how many bytes the given one-word fields take in the event's
// samples. A field that the samples lack takes none.
func (e *Event) sizeOf(fields uint64) uint64 { return wordPerBit(e.sampleType & fields) }

// wordPerBit returns the size of one word for each bit of mask.
func wordPerBit(mask uint64) uint64 { return wordSize * uint64(bits.OnesCount64(mask)) }

// idOfSample returns the event ID in the body of a sample, or 0. perf gives it
// the same place in all the events of a recording.
func (e *Event) idOfSample(body []byte) uint64 {
	r := binread.New(body)
	switch {
	case e.has(sampleIdentifier):
		return r.U64()
	case e.has(sampleID):
		r.Skip(e.sizeOf(sampleIP | sampleTID | sampleTime | sampleAddr))
		return r.U64()
	}
	return 0
}

// idOfNonSample returns the event ID in the sample_id that ends any other
// record of the kernel's, or 0.
func (e *Event) idOfNonSample(body []byte) uint64 {
	switch {
	case e.has(sampleIdentifier):
		return e.firstOfTrailing(body, sampleIdentifier)
	case e.has(sampleID):
		return e.firstOfTrailing(body, sampleID|sampleStreamID|sampleCPU)
	}
	return 0
}

// timeOfNonSample returns the time in a record's sample_id, and whether it has one.
func (e *Event) timeOfNonSample(body []byte) (uint64, bool) {
	if !e.hasSampleID() || !e.has(sampleTime) {
		return 0, false
	}
	return e.firstOfTrailing(body, sampleTime|sampleID|sampleStreamID|sampleCPU|sampleIdentifier), true
}

// hasSampleID reports whether the event's other records end in a struct sample_id.
func (e *Event) hasSampleID() bool { return e.flags&flagSampleIDAll != 0 }

// firstOfTrailing returns the first of the given fields, which are the last ones
// of a sample_id. It counts from the end, as what comes before varies in length.
func (e *Event) firstOfTrailing(body []byte, fields uint64) uint64 {
	if !e.hasSampleID() {
		return 0
	}
	r := binread.At(body, uint64(len(body))-e.sizeOf(fields))
	return r.U64()
}

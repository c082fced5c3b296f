package perfdata

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/internal/testing/perftest"
)

// le64 returns the values as little-endian words.
func le64(values ...uint64) (data []byte) {
	for _, v := range values {
		data = binary.LittleEndian.AppendUint64(data, v)
	}
	return data
}

// patched returns a copy of data with other bytes at an offset.
func patched(data []byte, offset int, patch []byte) []byte {
	data = slices.Clone(data)
	copy(data[offset:], patch)
	return data
}

// recordingOf returns a recording of one event.
func recordingOf(e *perftest.Event, records ...[]byte) *perftest.Recording {
	return &perftest.Recording{Events: []*perftest.Event{e}, Records: records}
}

// firstSample returns the sample with which a recording starts.
func firstSample(t *testing.T, data []byte) *Sample {
	t.Helper()
	r, err := NewReader(fileOf(data), func(err error) { t.Error(err) })
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	record, err := r.Next()
	if err != nil {
		t.Fatal(err)
	}
	return record.(*Sample)
}

func TestDamagedHeaderIsRefused(t *testing.T) {
	// These are offsets in perf_file_header, and in perftest's perf_file_attr.
	const attrSizeAt, attrsAt, dataAt = 16, 24, 40
	const idsInAttr, fileAttrSize = 128, 144

	good, _ := stamped(1)
	rec := perftest.Recording{Events: []*perftest.Event{stackEvent, stackEvent}, Records: [][]byte{good}}
	file := rec.File()
	attrs := int(binary.LittleEndian.Uint64(file[attrsAt:]))
	wholeFile := le64(0, uint64(len(file)))
	sharedIDs := patched(patched(file, attrs+idsInAttr, wholeFile), attrs+fileAttrSize+idsInAttr, wholeFile)
	pipeWithAttrSize := func(size byte) []byte {
		const sizeAt = 16 + 8 + 4 // after the pipe's header, the record's, and the event's type
		return patched(rec.Pipe(), sizeAt, []byte{size})
	}
	for _, test := range []struct {
		name string
		data []byte
		want string
	}{
		{"big-endian", patched(file, 0, []byte("2ELIFREP")), "big-endian"},
		{"attributes too small", patched(file, attrSizeAt, le64(24)), "describes no events"},
		{"data past the end", patched(file, dataAt, le64(1<<40)), "cut off in its header"},
		{"one list of IDs for every event", sharedIDs, "lists of IDs overlap"},
		{"attribute record too small", pipeWithAttrSize(8), "wrong size"},
		{"attribute larger than its record", pipeWithAttrSize(255), "wrong size"},
	} {
		if _, err := read(test.data, false); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", test.name, err, test.want)
		}
	}
}

func TestSampleBeforeAnyEventIsSkipped(t *testing.T) {
	const pipeHeader = 16
	good, line := stamped(1)
	data := slices.Insert(recordingOf(stackEvent, good).Pipe(), pipeHeader, good...)
	got, err := read(data, true)
	if err != nil || !slices.Equal(got.lines, []string{line}) || !strings.Contains(got.warnings, "skipped 1 damaged") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestStackSizeThatOverflowsIsSkipped(t *testing.T) {
	good, line := stamped(1)
	sizeAt := bytes.Index(good, []byte("at 1")) - 8
	damaged := patched(good, sizeAt, le64(1<<64-8))
	got, err := read(recordingOf(stackEvent, good, damaged).File(), false)
	if err != nil || !slices.Equal(got.lines, []string{line}) || !strings.Contains(got.warnings, "skipped 1 damaged") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestOnlyANameUpdateRenamesAnEvent(t *testing.T) {
	const eventUpdate, unit, name = 78, 0, 2
	e := &perftest.Event{Name: "old", ID: 5, Fields: perftest.Time}
	update := func(kind uint64, text string) []byte {
		return perftest.Record(eventUpdate, 0, append(le64(kind, e.ID), text...))
	}
	rec := recordingOf(e, update(name, "renamed\x00"), update(unit, "Joules\x00\x00"), e.Sample(perftest.Sample{Time: 1}))
	inEveryForm(t, *rec, "renamed 0/0 t=1 ip=0x0 period=1000")
}

// perf gives ID 0 to the records that it synthesizes.
func TestRecordWithIDZeroKeepsItsTime(t *testing.T) {
	const fields = perftest.Identifier | perftest.Time
	a := &perftest.Event{Name: "a", ID: 1, Fields: fields}
	b := &perftest.Event{Name: "b", ID: 2, Fields: fields}
	synthesized := &perftest.Event{Fields: fields}
	rec := perftest.Recording{Events: []*perftest.Event{a, b}}
	rec.Add(b.Sample(perftest.Sample{Time: 9}), synthesized.Exec(1, 7, "app"))
	inEveryForm(t, rec, "*perfdata.Comm&{PID:7 TID:7 Name:app Exec:true}", "b 0/0 t=9 ip=0x0 period=1000")
}

func TestSamplingFrequencyIsNotAPeriod(t *testing.T) {
	const flagsAt, freq, sampleIDAll = 16 + 8 + 40, 1 << 10, 1 << 18
	e := &perftest.Event{Name: "e", Fields: perftest.Time}
	data := patched(recordingOf(e, e.Sample(perftest.Sample{Time: 1})).Pipe(), flagsAt, le64(freq|sampleIDAll))
	if got := firstSample(t, data).Period; got != 0 {
		t.Errorf("got period %d", got)
	}
}

func TestSamplesThatAFilterDroppedAreNotLost(t *testing.T) {
	const lostSamples, byBPFFilter = 13, 1 << 15
	e := &perftest.Event{Name: "e", Fields: perftest.IP}
	rec := recordingOf(e, perftest.Record(lostSamples, byBPFFilter, le64(100)), perftest.Record(lostSamples, 0, le64(3)))
	inEveryForm(t, *rec, "*perfdata.Lost&{Records:0 Samples:3}")
}

func TestMappingWithoutProtectionIsCode(t *testing.T) {
	const protAt = 64
	e := &perftest.Event{Name: "e", Fields: perftest.IP}
	record := patched(e.Mmap(perftest.Mmap{PID: 1, Len: 1, Path: "/a"}), protAt, []byte{0})
	got, err := read(recordingOf(e, record).File(), false)
	if err != nil || len(got.lines) != 1 || !strings.Contains(got.lines[0], "Exec:true") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestPlainBranchesAreNotACallStack(t *testing.T) {
	e := &perftest.Event{Name: "e", Fields: perftest.BranchStack, Branches: perftest.BranchAny}
	rec := recordingOf(e, e.Sample(perftest.Sample{Branches: [][2]uint64{{1, 2}}}))
	inEveryForm(t, *rec, "e 0/0 t=0 ip=0x0 period=1000")
}

func TestPayloadOfTracingDataIsSkipped(t *testing.T) {
	const tracingData = 66
	good, line := stamped(1)
	record := append(perftest.Record(tracingData, 0, le64(16)), make([]byte, 16)...)
	inEveryForm(t, *recordingOf(stackEvent, record, good), line)
}

func TestRegistersOf32BitProgram(t *testing.T) {
	const abiAt, abi32, abi64 = 8, 1, 2
	e := &perftest.Event{Name: "e", Fields: perftest.RegsUser, RegsMask: 1}
	record := e.Sample(perftest.Sample{Regs: []uint64{7}})
	for abi, want := range map[uint64]bool{abi32: true, abi64: false} {
		data := recordingOf(e, patched(record, abiAt, le64(abi))).File()
		if got := firstSample(t, data).Compat; got != want {
			t.Errorf("ABI %d: Compat is %v", abi, got)
		}
	}
}

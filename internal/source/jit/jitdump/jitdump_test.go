package jitdump

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool/internal/testing/perftest"
)

func readAll(r *Reader) (records []Record, err error) {
	for {
		record, err := r.Next()
		if errors.Is(err, io.EOF) {
			return records, nil
		} else if err != nil {
			return records, err
		}
		records = append(records, record)
	}
}

var (
	frame = []byte("\x04\x00\x00\x00\x00\x00\x00\x00")
	index = []byte("\x01\x1b\x03\x3b\xf0\xff\xff\xff")
	code  = bytes.Repeat([]byte{0x90}, 0x51)
)

func sampleDump() perftest.Dump {
	return perftest.NewDump(0, 0).
		Lines(1, 0x1000, perftest.Line{Addr: 0x1008, Line: 7, File: "a.js"}, perftest.Line{Addr: 0x1000, Line: 5, Column: 2, File: "\xff"}).
		Unwinding(2, slices.Concat(frame, index), 8).
		Load(3, 0x1000, 1, "first", code).
		Record(99, 4, []byte("unknown")).
		Unwinding(5, slices.Concat(index, frame), 8).
		Load(5, 0x2000, 2, "second", code).
		Unwinding(6, index, 8).
		Load(6, 0x3000, 3, "empty", nil).
		Move(7, 0x1000, 0x4000, 0x51, 1)
}

var sampleRecords = []Record{
	{Time: 3, Addr: 0x1000, Size: 0x51, Index: 1, Function: &Function{
		Name: "first", Code: code, EHFrame: frame, EHFrameOffset: 0x58, lines: []Line{{0, "a.js", 5, 2}, {8, "a.js", 7, 0}}}},
	{Time: 5, Addr: 0x2000, Size: 0x51, Index: 2, Function: &Function{Name: "second", Code: code, EHFrame: frame, EHFrameOffset: 0x60}},
	{Time: 6, Addr: 0x3000, Index: 3, Function: &Function{Name: "empty", Code: []byte{}}},
	{Time: 7, Addr: 0x4000, Size: 0x51, Index: 1, From: 0x1000},
}

func TestReadWhileGrowing(t *testing.T) {
	dump := sampleDump()
	for n := range len(dump) {
		file := bytes.NewReader(dump[:n])
		r := NewReader(file)
		before, errBefore := readAll(r)
		file.Reset(dump)
		after, errAfter := readAll(r)
		if diff := cmp.Diff(sampleRecords, append(before, after...), cmp.AllowUnexported(Function{})); diff != "" || errBefore != nil || errAfter != nil {
			t.Fatalf("first %d bytes: %v, %v (-want +got):\n%s", n, errBefore, errAfter, diff)
		}
	}
}

func TestLargeRecords(t *testing.T) {
	dump := perftest.NewDump(0, 0)
	sizes := []int{30000, 10, 200000, 5000, 70000}
	for i, size := range sizes {
		dump = dump.Load(1, 0, 0, "f", bytes.Repeat([]byte{byte(i)}, size))
	}
	records, err := readAll(NewReader(bytes.NewReader(dump)))
	if err != nil || len(records) != len(sizes) {
		t.Fatalf("got %d records, %v", len(records), err)
	}
	for i, record := range records {
		if !bytes.Equal(record.Function.Code, bytes.Repeat([]byte{byte(i)}, sizes[i])) {
			t.Errorf("function %d has the wrong code", i)
		}
	}
}

func TestShiftedLines(t *testing.T) {
	for _, test := range []struct {
		name       string
		padding    uint32
		last, want uint64 // the offset of the second line, as written and as meant
	}{
		{"as specified", 0, 0x48, 0x48},
		{"V8", 0xdeadbeef, 0x48, 0x08},
		{"past the end", 0, 0x60, 0x20},
	} {
		dump := perftest.NewDump(test.padding, 0).
			Lines(1, 0x1000, perftest.Line{Addr: 0x1040, Line: 1}, perftest.Line{Addr: 0x1000 + test.last, Line: 2}).Load(1, 0x1000, 1, "f", code)
		record, err := NewReader(bytes.NewReader(dump)).Next()
		if err != nil {
			t.Fatal(err)
		}
		before, _ := record.Function.Line(test.want - 1)
		at, _ := record.Function.Line(test.want)
		if before.Line != 1 || at.Line != 2 {
			t.Errorf("%s: got lines %d and %d around %#x", test.name, before.Line, at.Line, test.want)
		}
	}
}

// Erlang starts a function's lines at a prologue before it, and ends them with line 0.
func TestLinesThatStartBeforeTheFunction(t *testing.T) {
	dump := perftest.NewDump(0, 0).Lines(1, 0x1000,
		perftest.Line{Addr: 0x1000 - 48, Line: 3, File: "w.erl"},
		perftest.Line{Addr: 0x1010, Line: 6, File: "w.erl"},
		perftest.Line{Addr: 0x1051}).Load(1, 0x1000, 1, "w:fib/1", code)
	record, err := NewReader(bytes.NewReader(dump)).Next()
	if want := []Line{{0, "w.erl", 3, 0}, {0x10, "w.erl", 6, 0}, {0x51, "", 0, 0}}; err != nil || !slices.Equal(record.Function.lines, want) {
		t.Errorf("got %+v, %v", record.Function, err)
	}
}

func TestGarbledFileNames(t *testing.T) {
	const garbage = "\r)\x04\x00\x00\x00\x00\x00\xf8y"
	for name, want := range map[string][]Line{
		"JS:*get size /a b/c1.js:1:13":  {{0, "/a b/c1.js", 1, 0}, {4, "node:fs", 2, 0}, {8, "/a b/c1.js", 3, 0}},
		"JS:*size /other/length.js:1:1": nil,
	} {
		dump := perftest.NewDump(0xdeadbeef, 0).Lines(1, 0x1000,
			perftest.Line{Addr: 0x1040, Line: 1, File: garbage},
			perftest.Line{Addr: 0x1044, Line: 2, File: "node:fs"},
			perftest.Line{Addr: 0x1048, Line: 3, File: garbage}).Load(1, 0x1000, 1, name, code)
		record, err := NewReader(bytes.NewReader(dump)).Next()
		if err != nil || !slices.Equal(record.Function.lines, want) {
			t.Errorf("%s: got %+v, %v", name, record.Function, err)
		}
	}
}

func TestDamage(t *testing.T) {
	header := slices.Clip(perftest.NewDump(0, 0))
	for want, dump := range map[string][]byte{
		"not a jitdump":         make([]byte, 40),
		"big-endian":            append([]byte("JiTD"), make([]byte, 36)...),
		"limits of 16 to 26843": append(header, bytes.Repeat([]byte{0xff}, 16)...),
		"byte 40 is damaged":    header.Record(codeLoad, 1, bytes.Repeat([]byte{0xff}, 48)),
	} {
		if _, err := readAll(NewReader(bytes.NewReader(dump))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add([]byte(sampleDump()))
	f.Fuzz(func(t *testing.T, data []byte) {
		records, _ := readAll(NewReader(bytes.NewReader(data)))
		for _, record := range records {
			if f := record.Function; f != nil {
				if line, ok := f.Line(record.Size); uint64(len(f.Code)) != record.Size || ok && line.Offset > record.Size {
					t.Errorf("%d bytes of code and line %v in a function of %d", len(f.Code), line, record.Size)
				}
			}
		}
	})
}

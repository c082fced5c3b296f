package perfdata

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"
	"pgregory.net/rapid"

	"example.com/unspool/internal/testing/perftest"
	"example.com/unspool/internal/testing/testenv"
)

// A result is all that a recording gave, with each record as a line of text.
type result struct {
	lines    []string
	warnings string
}

func fileOf(data []byte) File { return File{Data: bytes.NewReader(data), Size: int64(len(data))} }

func describe(record Record) string {
	s, ok := record.(*Sample)
	if !ok {
		return fmt.Sprintf("%T%+v", record, record)
	}
	line := fmt.Sprintf("%s %d/%d t=%d ip=%#x period=%d", s.Event.Name, s.PID, s.TID, s.Time, s.IP, s.Period)
	for _, c := range s.Counts {
		line += fmt.Sprintf(" %s=%d", c.Event.Name, c.Value)
	}
	for link := range s.Callchain() {
		line += fmt.Sprintf(" %d:%#x", link.Mode, link.Addr)
		if link.First {
			line += "!"
		}
	}
	if len(s.Calls) > 0 {
		line += fmt.Sprintf(" calls=%x", s.Calls)
	}
	if len(s.Regs) > 0 {
		line += fmt.Sprintf(" regs=%x stack=%q", s.Regs, s.Stack)
	}
	return line
}

// read reads data as a file, or as a pipe, with the other files of its folder.
func read(data []byte, pipe bool, others ...[]byte) (got result, err error) {
	warn := func(err error) { got.warnings += err.Error() + "\n" }
	var r *Reader
	if pipe {
		r, err = NewPipeReader(iotest.HalfReader(bytes.NewReader(data)), warn)
	} else {
		r, err = NewReader(fileOf(data), warn)
	}
	if err != nil {
		return got, err
	}
	defer r.Close()
	for _, other := range others {
		r.AddFile(fileOf(other))
	}
	for {
		record, err := r.Next()
		if errors.Is(err, io.EOF) {
			return got, nil
		} else if err != nil {
			return got, err
		}
		got.lines = append(got.lines, describe(record))
	}
}

// inEveryForm checks that a recording gives the lines, and no warning, however it is stored.
func inEveryForm(t *testing.T, rec perftest.Recording, want ...string) {
	t.Helper()
	plain := rec.Records
	for wrapping, records := range map[string][][]byte{
		"plain":       plain,
		"compressed":  perftest.Compress(plain, 1<<20, 60000, false),
		"in shreds":   perftest.Compress(plain, 51, 7, false),
		"compressed2": perftest.Compress(plain, 300, 29, true),
	} {
		rec.Records = records
		for _, form := range []string{"file", "pipe", "saved pipe"} {
			data := rec.Pipe()
			if form == "file" {
				data = rec.File()
			}
			got, err := read(data, form == "pipe")
			if diff := cmp.Diff(want, got.lines); diff != "" || err != nil || got.warnings != "" {
				t.Errorf("%s, %s: %v %s (-want +got):\n%s", form, wrapping, err, got.warnings, diff)
			}
		}
	}
}

// mixed has every field and record that we read, and some that we do not.
func mixed() perftest.Recording {
	const everything = perftest.Identifier<<1 - 1
	full := &perftest.Event{Name: "full", ID: 7, Fields: everything, RegsMask: 0b1010, StackRoom: 4096,
		Branches: perftest.BranchCallStack | perftest.BranchHWIndex | perftest.BranchCounters}
	bare := &perftest.Event{Name: "bare", ID: 9, Fields: perftest.Identifier | perftest.IP | perftest.Time}
	rec := perftest.Recording{Events: []*perftest.Event{full, bare}, BuildIDs: [][]byte{perftest.BuildID(perftest.User, "/a", "0123456789abcdef")}}
	rec.Add(
		full.Sample(perftest.Sample{Time: 50, PID: 1, TID: 2, IP: 0x10, Period: 3, Counts: [][2]uint64{{11, 7}, {12, 9}},
			Callchain: []uint64{perftest.ContextKernel, 0xf1, 0xf2, perftest.ContextUser, 0x10, 0x20},
			Branches:  [][2]uint64{{0xa, 0xb}, {0xc, 0xd}}, Regs: []uint64{5, 6}, Stack: []byte("stack")}),
		perftest.Record(55, 0, make([]byte, 24)),
		perftest.Record(120, 0, make([]byte, 16)),
		bare.Exec(10, 1, "app"),
		perftest.Round(),
		full.Mmap(perftest.Mmap{Time: 20, PID: 1, Start: 1, Len: 2, Offset: 3, Path: "/a", Major: 8, Minor: 1, Inode: 99, Generation: 4}),
		bare.Mmap(perftest.Mmap{Time: 21, PID: 1, Start: 1, Len: 2, Path: "/b", Data: true, BuildID: "beef"}),
		bare.Sample(perftest.Sample{Time: 40, IP: 0x30}),
		// An AUXTRACE is followed by data that its size leaves out.
		append(perftest.Record(71, 0, append(binary.LittleEndian.AppendUint64(nil, 16), make([]byte, 32)...)), "\x09\x00\x00\x00 no record  "...),
		perftest.Round(),
		full.Exit(90, 1, 2), full.Fork(60, 3, 4, 1), bare.Lost(70, 5), full.Ksymbol(80, 16, 32, "bpf_prog", true),
		full.Sample(perftest.Sample{Time: 95, Mode: perftest.Kernel, IP: 0xf3, Period: 1}),
	)
	return rec
}

func TestEveryFieldAndRecord(t *testing.T) {
	inEveryForm(t, mixed(),
		"*perfdata.BuildID&{Mode:2 Path:/a ID:0123456789abcdef}",
		"*perfdata.Comm&{PID:1 TID:1 Name:app Exec:true}",
		"*perfdata.Mmap&{Mode:2 PID:1 Time:20 Start:1 Len:2 Offset:3 Exec:true Path:/a Inode:{Major:8 Minor:1 Number:99 Generation:4} BuildID: Restated:false}",
		"*perfdata.Mmap&{Mode:2 PID:1 Time:21 Start:1 Len:2 Offset:0 Exec:false Path:/b Inode:{Major:0 Minor:0 Number:0 Generation:0} BuildID:beef Restated:false}",
		"bare 0/0 t=40 ip=0x30 period=1000",
		`full 1/2 t=50 ip=0x10 period=3 full=11 bare=12 1:0xf1! 1:0xf2 2:0x10! 2:0x20 calls=[{a b} {c d}] regs=[5 6] stack="stack"`,
		"*perfdata.Fork&{PID:3 TID:4 ParentPID:1 ParentTID:1 Time:60 Existing:false}",
		"*perfdata.Lost&{Records:5 Samples:0}",
		"*perfdata.Ksymbol&{Start:16 Len:32 Name:bpf_prog Removed:true}",
		"*perfdata.Exit&{PID:1 TID:2}",
		"full 0/0 t=95 ip=0xf3 period=1",
	)
}

func TestEventsToldApartByID(t *testing.T) {
	const fields = perftest.Flat | perftest.ID | perftest.CPU
	a, b := &perftest.Event{Name: "a", ID: 1, Fields: fields}, &perftest.Event{Name: "b", ID: 2, Fields: fields | perftest.Callchain}
	long := slices.Repeat([]uint64{1}, 300) // more than is read at first
	rec := perftest.Recording{Events: []*perftest.Event{a, b}}
	rec.Add(b.Sample(perftest.Sample{Time: 3, Callchain: long}), b.Exit(2, 1, 1), a.Sample(perftest.Sample{Time: 1}))
	inEveryForm(t, rec, "a 0/0 t=1 ip=0x0 period=0", "*perfdata.Exit&{PID:1 TID:1}", "b 0/0 t=3 ip=0x0 period=0 2:0x1!"+strings.Repeat(" 2:0x1", 299))
}

func TestDeferredCallchains(t *testing.T) {
	e := &perftest.Event{Name: "e", Fields: perftest.Time | perftest.Callchain}
	waiting := func(time, cookie uint64) []byte {
		return e.Sample(perftest.Sample{Time: time, Callchain: []uint64{perftest.ContextKernel, 0xf0, perftest.ContextUserDeferred, cookie}})
	}
	rec := perftest.Recording{Events: []*perftest.Event{e}}
	rec.Add(waiting(1, 77), waiting(2, 77), perftest.Round(), perftest.Round(), perftest.Round(), e.Deferred(4, 77, 0x10, 0x20))
	inEveryForm(t, rec,
		"e 0/0 t=1 ip=0x0 period=1000 1:0xf0! 2:0x10! 2:0x20",
		"e 0/0 t=2 ip=0x0 period=1000 1:0xf0! 2:0x10! 2:0x20")
}

var stackEvent = &perftest.Event{Name: "e", Fields: perftest.DWARF, RegsMask: 1, StackRoom: 64}

// stamped returns a sample that shows its time in its stack too, and its line.
func stamped(time uint64) ([]byte, string) {
	stack := fmt.Sprint("at ", time)
	return stackEvent.Sample(perftest.Sample{Time: time, Regs: []uint64{1}, Stack: []byte(stack)}),
		fmt.Sprintf("e 0/0 t=%d ip=0x0 period=0 regs=[1] stack=%q", time, stack)
}

// Samples are dealt to ring buffers, which are written as perf does it.
func TestTimeOrder(t *testing.T) {
	testenv.SeedRapid(t)
	rapid.Check(t, func(t *rapid.T) {
		buffers := make([][][]byte, rapid.IntRange(1, 5).Draw(t, "CPUs"))
		files := make([][]byte, len(buffers))
		withRounds := rapid.Bool().Draw(t, "rounds")
		rec := perftest.Recording{Events: []*perftest.Event{stackEvent}}
		rec.Add(perftest.Record(82, 0, nil)) // FINISHED_INIT
		var want []string
		for range rapid.IntRange(1, 6).Draw(t, "passes") {
			for drained := range buffers {
				for _, cpu := range rapid.SliceOfN(rapid.IntRange(0, len(buffers)-1), 0, 8).Draw(t, "samples") {
					record, line := stamped(uint64(len(want)+1) * ringBufferSlack / 3)
					buffers[cpu], files[cpu], want = append(buffers[cpu], record), append(files[cpu], record...), append(want, line)
				}
				rec.Add(buffers[drained]...)
				buffers[drained] = nil
			}
			if withRounds {
				rec.Add(perftest.Round())
			}
		}
		rec.Add(slices.Concat(buffers...)...)
		folder := perftest.Recording{Events: rec.Events, Folder: true, Records: [][]byte{perftest.Round()}}
		check := func(got result, err error) {
			if diff := cmp.Diff(want, got.lines); diff != "" || err != nil || got.warnings != "" {
				t.Fatalf("%v %s (-want +got):\n%s", err, got.warnings, diff)
			}
		}
		check(read(rec.File(), false))
		check(read(rec.Pipe(), true))
		check(read(folder.File(), false, files...))
	})
}

// endless is a recording that is made as it is read.
type endless struct {
	bytes.Buffer
	more func() []byte // nil at the end
}

func (e *endless) Read(p []byte) (int, error) {
	if e.Len() == 0 {
		e.Write(e.more())
	}
	return e.Buffer.Read(p)
}

func TestMemoryIsBounded(t *testing.T) {
	const room = 60000
	const total = 3 * maxWindowWithoutRounds / room
	e := &perftest.Event{Name: "e", Fields: perftest.DWARF, RegsMask: 1, StackRoom: room}
	for _, test := range []struct {
		name     string
		rounds   bool
		lastTime uint64
		limit    int
		warning  string
	}{
		{"rounds", true, total, 4 * room, ""},
		{"no rounds", false, total, maxWindowWithoutRounds, ""},
		{"disorder past the window", false, 1, maxWindowWithoutRounds, "sorting limit of 33554432 bytes"},
	} {
		var made, seen uint64
		source := &endless{more: func() []byte {
			if made++; made > total {
				return nil
			}
			s := perftest.Sample{Time: made, Regs: []uint64{1}, Stack: make([]byte, room)}
			if made == total {
				s.Time = test.lastTime
			}
			if test.rounds {
				return append(e.Sample(s), perftest.Round()...)
			}
			return e.Sample(s)
		}}
		source.Write((&perftest.Recording{Events: []*perftest.Event{e}}).Pipe())
		warnings := ""
		r, err := NewPipeReader(source, func(err error) { warnings += err.Error() })
		for ; err == nil; seen++ {
			if _, err = r.Next(); r.queue.size > test.limit {
				t.Fatalf("%s: %d bytes wait", test.name, r.queue.size)
			}
		}
		if !errors.Is(err, io.EOF) || seen != total+1 || !strings.Contains(warnings, test.warning) || (warnings == "") != (test.warning == "") {
			t.Errorf("%s: %d samples of %d, then %v; warnings: %s", test.name, seen-1, total, err, warnings)
		}
	}
}

func TestFolderIsMergedWithoutReadingAhead(t *testing.T) {
	const each = 2000
	r, err := NewReader(fileOf((&perftest.Recording{Events: []*perftest.Event{stackEvent}, Records: [][]byte{perftest.Round()}}).File()), func(err error) { t.Error(err) })
	if err != nil {
		t.Fatal(err)
	}
	for cpu := range uint64(3) {
		var records [][]byte
		for i := range uint64(each) {
			record, _ := stamped((3*i + cpu + 1) * ringBufferSlack)
			records = append(records, record)
		}
		r.AddFile(fileOf(slices.Concat(perftest.Compress(records, 1000, 500, cpu == 1)...)))
	}
	for i := range uint64(3 * each) {
		record, err := r.Next()
		if _, want := stamped((i + 1) * ringBufferSlack); err != nil || describe(record) != want || r.queue.Len() > 10 {
			t.Fatalf("got %v, %v with %d waiting, want %s", record, err, r.queue.Len(), want)
		}
	}
}

func TestCutAtAnyLength(t *testing.T) {
	rec := perftest.Recording{Events: []*perftest.Event{stackEvent}}
	var want []string
	for time := range uint64(4) {
		record, line := stamped(time + 1)
		rec.Add(record)
		want = append(want, strings.Replace(line, "e ", "cpu-clock ", 1)) // names are at the end of a file
	}
	size := len(rec.Records[0])
	file := rec.File()
	start := bytes.Index(file, rec.Records[0])
	for n := range start + 4*size {
		killed := slices.Clone(file[:n])
		clear(killed[min(48, n):min(56, n)]) // the size of the data
		for _, data := range [][]byte{file[:n], killed} {
			got, err := read(data, false)
			if n < start {
				if err == nil {
					t.Fatalf("no error for %d bytes of the header", n)
				}
			} else if !slices.Equal(got.lines, want[:(n-start)/size]) || err != nil || !strings.Contains(got.warnings, "cut off") {
				t.Fatalf("at %d bytes: got %q, %v", n, got, err)
			}
		}
	}

	// Each sample has a block of its own, and all are in one compressed record.
	rec.Records = perftest.Compress(rec.Records, size, 60000, false)
	pipe := rec.Pipe()
	var counts []int
	for n := len(pipe) - len(rec.Records[0]) + 1; n < len(pipe); n++ {
		got, err := read(pipe[:n], true)
		if err != nil || !strings.Contains(got.warnings, "cut off") {
			t.Fatalf("at %d bytes of the pipe: got %q, %v", n, got, err)
		}
		counts = append(counts, len(got.lines))
	}
	if counts = slices.Compact(counts); !slices.Equal(counts, []int{0, 1, 2, 3}) {
		t.Errorf("ever longer parts of a compressed record gave %v samples", counts)
	}
}

func TestFinishedZstdFrames(t *testing.T) {
	z, err := zstd.NewWriter(nil)
	if err != nil {
		t.Fatal(err)
	}
	rec := perftest.Recording{Events: []*perftest.Event{stackEvent}}
	var want []string
	for time := range uint64(3) {
		record, line := stamped(time + 1)
		rec.Add(perftest.Record(recordCompressed, 0, z.EncodeAll(record, nil)))
		want = append(want, line)
	}
	if got, err := read(rec.File(), false); !slices.Equal(got.lines, want) || got.warnings != "" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestDamage(t *testing.T) {
	good, line := stamped(1)
	hugeChain := slices.Clone(good)
	binary.LittleEndian.PutUint64(hugeChain[48:], 1<<61)
	for warning, record := range map[string][]byte{
		"skipped 1 damaged":           hugeChain,
		"skipped 2 damaged":           slices.Concat(perftest.Record(recordMmap2, 0, make([]byte, 8)), perftest.Record(recordSample, 0, good[8:len(good)-24])),
		"as perf record -z sometimes": perftest.Compress([][]byte{good}, 1000, 20, false)[0],
		"its size as 0 bytes":         make([]byte, 8),
		"hold no zstd frame":          perftest.Record(recordCompressed, 0, []byte("not zstd at all")),
		"limit of 134217728 bytes":    perftest.Record(recordCompressed, 0, []byte("\x28\xb5\x2f\xfd\x00\xf0\x08\x00\x00x")),
	} {
		rec := perftest.Recording{Events: []*perftest.Event{stackEvent}, Records: [][]byte{good, record}}
		if got, err := read(rec.File(), false); !slices.Equal(got.lines, []string{line}) || err != nil || !strings.Contains(got.warnings, warning) {
			t.Errorf("got %q, %v; want the good sample and %q", got, err, warning)
		}
	}
}

func TestEventLimit(t *testing.T) {
	attr := perftest.Record(recordHeaderAttr, 0, append([]byte{0, 0, 0, 0, attrSizeVer0}, make([]byte, attrSizeVer0-5)...))
	data := append([]byte("PERFILE2\x10\x00\x00\x00\x00\x00\x00\x00"), bytes.Repeat(attr, maxEvents+1)...)
	if _, err := read(data, true); err == nil || !strings.Contains(err.Error(), "limit of 65536 events") {
		t.Errorf("got %v", err)
	}
}

func TestPaddedBuildID(t *testing.T) {
	for _, id := range []string{"0123456789abcd00", "0123456789abcdef0123456789abcd00", "0123456789abcdef0123456789abcdef01234500"} {
		old := perftest.BuildID(perftest.User, "/a", id)
		old[5], old[32] = 0, 0 // the flag and the size
		rec := perftest.Recording{Events: []*perftest.Event{stackEvent}, BuildIDs: [][]byte{old}}
		inEveryForm(t, perftest.Recording{Events: rec.Events, BuildIDs: rec.BuildIDs, Records: [][]byte{perftest.Round()}}, "*perfdata.BuildID&{Mode:2 Path:/a ID:"+id+"}")
	}
}

func FuzzReader(f *testing.F) {
	rec := mixed()
	f.Add(rec.File())
	f.Add(rec.Pipe())
	rec.Records = slices.Concat(perftest.Compress(rec.Records, 500, 100, true), [][]byte{rec.Events[0].Deferred(1, 2, 3)})
	f.Add(rec.File())
	f.Add(rec.Pipe())
	f.Fuzz(func(t *testing.T, data []byte) {
		fromFile, errFile := read(data, false)
		if !IsPipe(data) {
			return
		}
		if fromPipe, errPipe := read(data, true); !slices.Equal(fromFile.lines, fromPipe.lines) || (errFile == nil) != (errPipe == nil) {
			t.Errorf("as a file: %q, %v\nas a pipe: %q, %v", fromFile, errFile, fromPipe, errPipe)
		}
	})
}

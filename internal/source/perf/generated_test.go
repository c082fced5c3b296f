package perf_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testing/capturetest"
	"example.com/unspool/internal/testing/perftest"
	"example.com/unspool/sourceline"
	"example.com/unspool/unwind"
)

var jitTestCode = bytes.Repeat([]byte{0xcc}, 0x20)

// jitTestFrames is an .eh_frame for jitTestCode, and then its header. It says
// that the function has 24 bytes of stack below its return address.
var jitTestFrames = slices.Concat(
	[]byte{20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0},
	[]byte{16, 0, 0, 0, 28, 0, 0, 0, 0x100 - 0x20 - 32, 0xff, 0xff, 0xff, 0x20, 0, 0, 0, 0, 0x0e, 32, 0},
	[]byte{1, 0x1b, 3, 0x3b})

func jitTestDump(flags uint64) perftest.Dump {
	return perftest.NewDump(0, flags).
		Lines(10, 0x1000, perftest.Line{Addr: 0x1000, Line: 3, File: "a.js"}, perftest.Line{Addr: 0x1008, Line: 4, Column: 2, File: "a.js"}).
		Unwinding(10, jitTestFrames, 4).
		Load(10, 0x1000, 1, "first", jitTestCode).
		Load(10, 0x1100, 2, "steady", jitTestCode).
		Move(20, 0x1000, 0x1800, 0x20, 1).
		Load(30, 0x1000, 3, "second", jitTestCode)
}

// jitRecording has a process with memory for generated code at 0x1000.
func jitRecording(e *perftest.Event) perftest.Recording {
	return perftest.Recording{Events: []*perftest.Event{e}, Arch: "x86_64", Records: [][]byte{
		e.Mmap(perftest.Mmap{Time: 1, PID: 7, Start: 0x9000, Len: 0x1000, Path: "/tmp/jit-7.dump"}),
		e.Mmap(perftest.Mmap{Time: 2, PID: 7, Start: 0x1000, Len: 0x1000, Path: "//anon"}),
	}}
}

func TestJitDumpOverTime(t *testing.T) {
	inTime := []string{"? ? ?", "first steady ?", "? steady first", "second steady first"}
	for name, test := range map[string]struct {
		monotonic    bool
		flags, scale uint64
		warning      string
		want         []string
	}{
		"monotonic":     {true, 0, 1, "", inTime},
		"cycle counter": {false, 1, 3, "", inTime},
		"another clock": {false, 0, 1, "-k mono", slices.Repeat([]string{"? steady first"}, 4)},
	} {
		t.Run(name, func(t *testing.T) {
			e := &perftest.Event{Fields: perftest.FramePointer, Monotonic: test.monotonic}
			rec := jitRecording(e)
			rec.Add(perftest.TimeConv(1, 6, 0))
			for _, time := range []uint64{5, 15, 25, 35} {
				rec.Add(e.Mmap(perftest.Mmap{Time: time * test.scale, PID: 7, Start: 0x800, Len: 0x2000, Path: "//anon"}), // it grows
					e.Sample(perftest.Sample{Time: time * test.scale, PID: 7, TID: 7, Callchain: []uint64{perftest.ContextUser, 0x1008, 0x1108, 0x1808}}))
			}
			root := t.TempDir()
			capturetest.PutFile(t, root+"/tmp/jit-7.dump", jitTestDump(test.flags))
			readPerf(t, rec.File(), capture.Options{Root: root}).check(t, test.warning, test.want...)
		})
	}
}

func TestJitDumpLinesFramesAndCode(t *testing.T) {
	e := &perftest.Event{Fields: perftest.DWARF, RegsMask: 0b11 << 7, StackRoom: 64, Monotonic: true}
	rec := jitRecording(e)
	stack := binary.LittleEndian.AppendUint64(make([]byte, 24), 0x1110)
	rec.Add(e.Sample(perftest.Sample{Time: 25, PID: 7, TID: 7, Regs: []uint64{0x7000, 0x1809}, Stack: stack}))
	path := capturetest.PutFile(t, filepath.Join(t.TempDir(), "perf.data"), rec.File())
	readPerfFile(t, path, capture.Options{Root: t.TempDir()}).check(t, "put it beside the recording", "?")

	capturetest.PutFile(t, filepath.Join(filepath.Dir(path), "jit-7.dump"), jitTestDump(0))
	run := readPerfFile(t, path, capture.Options{Root: t.TempDir()})
	run.check(t, "", "first steady")
	thread := &run.samples[0].Thread
	if frames, _ := perfUnwinder.Append(nil, thread); len(frames) < 2 || frames[1] != (unwind.Frame{PC: 0x1110, SP: 0x7020, Method: unwind.Custom}) {
		t.Errorf("got frames %v", frames)
	}
	m, _ := thread.Space.Find(0x1809)
	want := sourceline.Location{Function: "first", Linkage: "first", Offset: 9, File: "a.js", Line: 4, Column: 2}
	if got, err := m.Resolver.Resolve(nil, 0x1809); err != nil || got[0] != want {
		t.Errorf("got %+v, %v", got, err)
	}
	code := make([]byte, 0x20)
	if n, err := thread.Memory.ReadMemory(code, 0x1810); err == nil || !bytes.Equal(code[:n], jitTestCode[0x10:]) {
		t.Errorf("read %x, %v across the end of the code", code[:n], err)
	}
}

// manyFunctions writes a recording whose process generates n functions, each
// with a mapping, a line of a perf map and a sample, and half of them with a load.
func manyFunctions(t testing.TB, n uint64) (path string) {
	e := &perftest.Event{Fields: perftest.Flat, Monotonic: true}
	rec, dump := jitRecording(e), perftest.NewDump(0, 0)
	var names bytes.Buffer
	for i := range n {
		addr := 0x100000 + i*7919%n*0x2000
		if fmt.Fprintf(&names, "%x 20 f%d\n", addr, i); i%2 == 0 {
			dump = dump.Load(i+3, addr, i, fmt.Sprint("f", i), jitTestCode)
		}
		rec.Add(e.Mmap(perftest.Mmap{Time: i + 3, PID: 7, Start: addr, Len: 0x1000, Path: "//anon"}),
			e.Sample(perftest.Sample{Time: i + 3, PID: 7, TID: 7, IP: addr + 1}), perftest.Round())
	}
	dir := t.TempDir()
	capturetest.PutFile(t, dir+"/jit-7.dump", dump)
	capturetest.PutFile(t, dir+"/perf-7.map", names.Bytes())
	return capturetest.PutFile(t, dir+"/perf.data", rec.File())
}

func checkManyFunctions(t testing.TB, path string, n int) {
	r, err := capture.Open(path, nil, &capture.Options{Root: filepath.Dir(path)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = r.Close() }()
	i := 0
	for s, err := range r.Samples() {
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := perfStack(s); got != fmt.Sprint("f", i) {
			t.Fatalf("sample %d is in %s", i, got)
		}
		i++
	}
	if i != n {
		t.Errorf("got %d samples of %d", i, n)
	}
}

func TestJitManyFunctions(t *testing.T) { checkManyFunctions(t, manyFunctions(t, 10_000), 10_000) }

func BenchmarkJitMappings(b *testing.B) {
	for _, n := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			path := manyFunctions(b, uint64(n))
			for b.Loop() {
				checkManyFunctions(b, path, n)
			}
		})
	}
}

// jitNames returns the name of each address at the end of a jitdump.
func jitNames(t *testing.T, dump perftest.Dump, addrs []uint64, mappings ...perftest.Mmap) perfRun {
	e := &perftest.Event{Fields: perftest.FramePointer, Monotonic: true}
	rec := jitRecording(e)
	for _, m := range mappings {
		rec.Add(e.Mmap(m))
	}
	rec.Add(e.Sample(perftest.Sample{Time: 99, PID: 7, TID: 7, Callchain: append([]uint64{perftest.ContextUser}, addrs...)}))
	root := t.TempDir()
	capturetest.PutFile(t, root+"/tmp/jit-7.dump", dump)
	return readPerf(t, rec.File(), capture.Options{Root: root})
}

func TestJitDumpMovesOnlyTheFunctionThatItNames(t *testing.T) {
	dump := perftest.NewDump(0, 0).Load(10, 0x1000, 1, "steady", jitTestCode).Move(20, 0x1000, 0x1800, 0x20, 2)
	jitNames(t, dump, []uint64{0x1008, 0x1808}).check(t, "", "steady ?")
}

// V8 lists the built-in functions of its executable, whose own tables are better.
func TestJitDumpLeavesFilesAlone(t *testing.T) {
	dump := perftest.NewDump(0, 0).Load(10, 0x4000, 1, "builtin", jitTestCode)
	run := jitNames(t, dump, []uint64{0x4008}, perftest.Mmap{Time: 3, PID: 7, Start: 0x4000, Len: 0x1000, Path: "/bin/node"})
	if m, _ := run.samples[0].Thread.Space.Find(0x4008); m.Name != "/bin/node" {
		t.Errorf("the mapping is %+v", m)
	}
}

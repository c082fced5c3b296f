package perf_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool/capture"
	"example.com/unspool/internal/source/perf"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/capturetest"
	"example.com/unspool/internal/testing/perftest"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// A perfRun is what reading a recording gave.
type perfRun struct {
	samples  []*capture.Sample
	warnings string
}

func readPerfFile(t testing.TB, path string, opts capture.Options) (run perfRun) {
	t.Helper()
	opts.Warn = func(err error) { run.warnings += err.Error() + "\n" }
	store := module.NewStore(nil)
	t.Cleanup(func() { _ = store.Close() })
	r, err := capture.Open(path, store, &opts)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = r.Close() }()
	for s, err := range r.Samples() {
		if err != nil {
			t.Fatal(err)
		}
		run.samples = append(run.samples, s.Clone())
	}
	return run
}

func readPerf(t testing.TB, data []byte, opts capture.Options) perfRun {
	t.Helper()
	return readPerfFile(t, capturetest.PutFile(t, filepath.Join(t.TempDir(), "perf.data"), data), opts)
}

var perfUnwinder, perfSymbolizer = unwind.New(nil), symbol.New(&symbol.Options{NoLines: true})

// perfStack returns a sample's function names, "?" for none, and its end.
func perfStack(s *capture.Sample) (string, unwind.End) {
	frames, end := perfUnwinder.Append(nil, &s.Thread)
	var names []string
	for _, f := range frames {
		locations, _ := perfSymbolizer.AppendProcess(nil, s.Thread.Space, f.Addr())
		name := locations[len(locations)-1].Function
		if name == "" {
			name = "?"
		}
		names = append(names, name)
	}
	return strings.Join(names, " "), end
}

// check compares the stacks, and the warnings with a part of them or with none.
func (run perfRun) check(t testing.TB, warning string, want ...string) {
	t.Helper()
	var got []string
	for _, s := range run.samples {
		stack, _ := perfStack(s)
		got = append(got, stack)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("stacks (-want +got):\n%s", diff)
	}
	if !strings.Contains(run.warnings, warning) || (warning == "") != (run.warnings == "") {
		t.Errorf("got warnings %q, want %q", run.warnings, warning)
	}
}

// A perfProgram is a fixture as perf would have sampled it.
type perfProgram struct {
	testbins.Fixture
	uname  string
	mask   uint64
	mmap   perftest.Mmap
	sample perftest.Sample
	names  []string // of the machine frames
}

func numberedRegs(from, to int) (names string) {
	for n := from; n <= to; n++ {
		names += fmt.Sprintf(" x%d", n)
	}
	return names
}

// perfRegOrder is each architecture's asm/perf_regs.h, as far as perf asks for it.
var perfRegOrder = map[machine.Arch]struct {
	uname string
	mask  uint64
	names string
}{
	machine.AMD64:   {"x86_64", 0xff0fff, "rax rbx rcx rdx rsi rdi rbp rsp pc flags cs ss r8 r9 r10 r11 r12 r13 r14 r15"},
	machine.ARM64:   {"aarch64", 1<<33 - 1, numberedRegs(0, 30) + " sp pc"},
	machine.RISCV64: {"riscv64", 1<<32 - 1, "pc" + numberedRegs(1, 31)},
}

func newPerfProgram(t testing.TB, f testbins.Fixture) perfProgram {
	thread := readPerfFile(t, f.Snapshot, capture.Options{}).samples[0].Thread
	order := perfRegOrder[f.Arch]
	m, _ := thread.Space.Find(thread.Regs.PC())
	p := perfProgram{Fixture: f, uname: order.uname, mask: order.mask}
	p.mmap = perftest.Mmap{Time: 2, PID: 7, Start: m.Start, Len: m.End - m.Start, Offset: m.Offset, Path: f.Program}
	p.sample = perftest.Sample{Time: 5, PID: 7, TID: 7, Period: 250, IP: thread.Regs.PC(), Stack: thread.Stack.Data[thread.Regs.SP()-thread.Stack.Addr:]}
	for name := range strings.FieldsSeq(order.names) {
		value := thread.Regs.PC()
		if reg, ok := f.Arch.Reg(name); ok && name != "pc" {
			value, _ = thread.Regs.Get(reg)
		}
		p.sample.Regs = append(p.sample.Regs, value)
	}
	for _, frame := range f.Frames {
		if !frame.Inlined {
			p.names = append(p.names, frame.Function)
		}
	}
	return p
}

func x86PerfProgram(t testing.TB) perfProgram {
	return newPerfProgram(t, testbins.Get(t, machine.AMD64, "calls-gcc"))
}

func (p perfProgram) stack() string { return strings.Join(p.names, " ") }

// recording returns one sample of the program, with registers and stack.
func (p perfProgram) recording() perftest.Recording {
	e := &perftest.Event{Name: "cpu-clock:u", ID: 1, Fields: perftest.DWARF | perftest.Identifier, RegsMask: p.mask, StackRoom: 8192}
	return perftest.Recording{Events: []*perftest.Event{e}, Arch: p.uname, Records: [][]byte{e.Sample(p.sample), e.Mmap(p.mmap), e.Exec(1, 7, "calls"), perftest.Round()}}
}

func TestPerfFormsOnEveryArchitecture(t *testing.T) {
	for _, target := range testenv.Targets {
		p := newPerfProgram(t, testbins.Get(t, target.Arch, "calls-clang"))
		rec := p.recording()
		compressed := rec
		compressed.Records = perftest.Compress(rec.Records, 1000, 100, true)
		var zipped, zippedPipe bytes.Buffer
		for buffer, data := range map[*bytes.Buffer][]byte{&zipped: rec.File(), &zippedPipe: rec.Pipe()} {
			z := gzip.NewWriter(buffer)
			_, _ = z.Write(data)
			_ = z.Close()
		}
		killed := rec.File()
		killed = killed[:binary.LittleEndian.Uint64(killed[40:])+binary.LittleEndian.Uint64(killed[48:])]
		clear(killed[48:56])
		folder := t.TempDir()
		capturetest.PutFile(t, filepath.Join(folder, "data"), (&perftest.Recording{Events: rec.Events, Arch: rec.Arch, Folder: true, Records: rec.Records[2:3]}).File())
		capturetest.PutFile(t, filepath.Join(folder, "data.0"), rec.Records[0])
		capturetest.PutFile(t, filepath.Join(folder, "data.1"), slices.Concat(perftest.Compress(rec.Records[1:2], 50, 20, false)...))

		for form, run := range map[string]perfRun{
			"file": readPerf(t, rec.File(), capture.Options{}), "pipe": readPerf(t, rec.Pipe(), capture.Options{}),
			"compressed": readPerf(t, compressed.File(), capture.Options{}), "folder": readPerfFile(t, folder, capture.Options{}),
			"gzip": readPerf(t, zipped.Bytes(), capture.Options{}), "gzip of a pipe": readPerf(t, zippedPipe.Bytes(), capture.Options{}),
			"killed": readPerf(t, killed, capture.Options{}),
		} {
			t.Run(target.Arch.String()+"/"+form, func(t *testing.T) {
				event, warning := "cpu-clock:u", ""
				if form == "killed" {
					event, warning = "cpu-clock", "cut off"
				}
				run.check(t, warning, p.stack())
				s := *run.samples[0]
				if _, end := perfStack(&s); end.Reason != unwind.Complete {
					t.Errorf("the stack ends: %v", end)
				}
				s.Thread = unwind.Thread{}
				if got, want := s, (capture.Sample{Arch: target.Arch, PID: 7, TID: 7, Name: "calls", Time: 5, Event: event, Weight: 250}); !reflect.DeepEqual(got, want) {
					t.Errorf("got %+v, want %+v", got, want)
				}
			})
		}
	}
}

const (
	perfKernelText = 0xffffffff81000000
	perfKallsyms   = `ffffffff81000000 T _text
ffffffff81000100 T entry
ffffffff81000200 t do_read
ffffffff81000345 T _etext
ffffffffc0001000 t ext4_read	[ext4]
ffffffffc0002000 t other_module	[other]
`
)

func perfKernelMmap(e *perftest.Event, start, size uint64) []byte {
	return e.Mmap(perftest.Mmap{PID: -1, Start: start, Len: size, Offset: start, Path: "[kernel.kallsyms]_text"})
}

func TestPerfKindsOfStack(t *testing.T) {
	p := x86PerfProgram(t)
	rec := p.recording()
	dwarf := rec.Events[0]
	event := func(fields, branches uint64) *perftest.Event {
		e := &perftest.Event{ID: uint64(len(rec.Events) + 1), Fields: fields | perftest.Identifier, Branches: branches, RegsMask: p.mask}
		rec.Events = append(rec.Events, e)
		return e
	}
	flat, chain, chainAndRegs := event(perftest.Flat, 0), event(perftest.FramePointer, 0), event(perftest.FramePointer|perftest.RegsUser, 0)
	lbr, anyBranch := event(perftest.FramePointer|perftest.BranchStack, perftest.BranchCallStack), event(perftest.Flat|perftest.BranchStack, perftest.BranchAny)

	user := p.sample
	user.Callchain = slices.Concat([]uint64{perftest.ContextUser}, p.PCs(), []uint64{0, 5})
	for _, pc := range p.PCs()[1:] {
		user.Branches = append(user.Branches, [2]uint64{pc - 2, 0})
	}
	inKernel := func(s perftest.Sample, userChain ...uint64) perftest.Sample {
		s.Mode, s.IP = perftest.Kernel, perfKernelText+0x200
		s.Callchain = append([]uint64{perftest.ContextKernel, s.IP, perfKernelText + 0x200}, userChain...) // a call at the very end of entry
		return s
	}
	guest := user
	guest.Mode = perftest.GuestKernel
	rec.Add(perfKernelMmap(dwarf, perfKernelText, 0x345),
		dwarf.Sample(inKernel(p.sample)), dwarf.Sample(inKernel(perftest.Sample{Time: 5})),
		flat.Sample(user), flat.Sample(inKernel(user)), anyBranch.Sample(user), flat.Sample(guest),
		chain.Sample(user), chainAndRegs.Sample(user), chain.Sample(inKernel(user, user.Callchain...)),
		lbr.Sample(inKernel(user, perftest.ContextUser, user.IP, 0xbad)), dwarf.Lost(6, 42))
	whole, joined := p.stack(), "do_read entry "+p.stack()
	readPerf(t, rec.File(), capture.Options{Kallsyms: capturetest.PutFile(t, filepath.Join(t.TempDir(), "kallsyms"), []byte(perfKallsyms))}).check(t, "42 events were lost",
		whole, joined, "do_read entry", p.names[0], "do_read", p.names[0], "?", whole, whole, joined, joined)
}

func TestPerfLeafCallerOnARM64(t *testing.T) {
	p := newPerfProgram(t, testbins.Get(t, machine.ARM64, "calls-gcc"))
	e := &perftest.Event{Fields: perftest.FramePointer | perftest.RegsUser, RegsMask: 1 << 30}
	rec := perftest.Recording{Events: []*perftest.Event{e}, Arch: p.uname, Records: [][]byte{e.Mmap(p.mmap)}}
	add := func(link uint64, chain ...uint64) {
		rec.Add(e.Sample(perftest.Sample{Time: 5, PID: 7, TID: 7, Regs: []uint64{link}, Callchain: append([]uint64{perftest.ContextUser}, chain...)}))
	}
	pcs := p.PCs()
	add(pcs[1], slices.Delete(slices.Clone(pcs), 1, 2)...) // in a leaf
	add(pcs[1], pcs...)                                    // in one that made a record
	add(pcs[2], pcs[2:]...)                                // back from a call: the register is stale
	readPerf(t, rec.File(), capture.Options{}).check(t, "", p.stack(), p.stack(), strings.Join(p.names[2:], " "))
}

func TestPerfGroupSamples(t *testing.T) {
	a := &perftest.Event{Name: "a", ID: 1, Fields: perftest.Flat | perftest.Read | perftest.ID}
	rec := perftest.Recording{Events: []*perftest.Event{a, {Name: "b", ID: 2, Fields: a.Fields}}}
	for i, values := range [][2]uint64{{10, 3}, {25, 3}, {30, 9}} {
		rec.Add(a.Sample(perftest.Sample{Time: uint64(i + 1), Counts: [][2]uint64{{values[0], 1}, {values[1], 2}}}))
	}
	got := ""
	for _, s := range readPerf(t, rec.File(), capture.Options{}).samples {
		got += fmt.Sprint(s.Event, s.Weight, " ")
	}
	if want := "a10 b3 a15 a5 b6 "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPerfProcessLife(t *testing.T) {
	e := &perftest.Event{Fields: perftest.Flat}
	rec := perftest.Recording{Events: []*perftest.Event{e}}
	var want []string
	now := func() uint64 { return uint64(len(rec.Records) + 1) }
	mmap := func(pid int, path string, data bool) {
		rec.Add(e.Mmap(perftest.Mmap{Time: now(), PID: pid, Start: 0x1000, Len: 0x1000, Path: path, Data: data}))
	}
	expect := func(pid, tid int, nameAndPath string) {
		rec.Add(e.Sample(perftest.Sample{Time: now(), PID: pid, TID: tid, IP: 0x1800}))
		want = append(want, nameAndPath)
	}
	rec.Add(e.Exec(now(), 1, "sh"))
	mmap(1, "/sh", false)
	rec.Add(e.Fork(now(), 2, 2, 1))
	mmap(1, "/plugin", false)
	expect(1, 1, "sh /plugin")
	expect(2, 2, "sh /sh")
	rec.Add(e.Exec(now(), 2, "app"))
	expect(2, 2, "app ")
	mmap(2, "/app", false)
	rec.Add(e.Fork(now(), 2, 3, 2))
	rec.Add(e.Comm(now(), 2, 3, "worker"))
	rec.Add(e.Exit(now(), 2, 2))
	expect(2, 2, "app /app") // on its way out
	for pid := 100; pid < 100+2*perf.LingeringThreads; pid++ {
		rec.Add(e.Fork(now(), pid, pid, 1))
		rec.Add(e.Exit(now(), pid, pid))
	}
	expect(2, 3, "worker /app") // after its leader
	expect(100, 100, " ")       // long gone
	rec.Add(e.Exit(now(), 2, 3))
	rec.Add(e.Fork(now(), 2, 2, 1))
	expect(2, 2, "sh /plugin") // the ID is used again
	mmap(2, "//anon", true)
	expect(2, 2, "sh ")
	mmap(2, "//anon", false)
	mmap(2, "//anon", true)
	expect(2, 2, "sh //anon") // writable for a moment

	var got []string
	for _, s := range readPerf(t, rec.File(), capture.Options{}).samples {
		m, _ := s.Thread.Space.Find(0x1800)
		got = append(got, s.Name+" "+m.Name)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestPerfForeignArchitecture(t *testing.T) {
	rec := x86PerfProgram(t).recording()
	rec.Arch = "ppc64le"
	r, err := capture.NewReader(bytes.NewReader(rec.Pipe()), nil, &capture.Options{Name: "old.data"})
	if err == nil {
		for _, err = range r.Samples() {
			if err == nil {
				t.Error("got a sample")
			}
		}
	}
	if err == nil || !strings.Contains(err.Error(), `old.data: recorded on "ppc64le"`) {
		t.Errorf("got %v", err)
	}
}

var updatePerfExample = flag.Bool("update-perf-example", false, "write internal/testbins/perf/calls.data anew")

// The example is a small profile of a fixture, for the manual and other tests:
// six samples with registers and stack, and three callchains of a second event.
func TestPerfExampleIsCurrent(t *testing.T) {
	p := x86PerfProgram(t)
	p.mmap.Path = "../data/x86-64/calls-gcc"
	clock := &perftest.Event{Name: "cpu-clock", ID: 1, Fields: perftest.DWARF | perftest.Identifier, RegsMask: p.mask, StackRoom: 8192}
	faults := &perftest.Event{Name: "page-faults", ID: 2, Config: 2, Fields: perftest.FramePointer | perftest.Identifier}
	records := [][]byte{clock.Exec(1, 7, "calls-gcc"), clock.Mmap(p.mmap)}
	var want []string
	for i := range 9 {
		s := p.sample
		if s.Time, s.Period = uint64(i+1)*1e6, 1e6; i%3 != 2 {
			records, want = append(records, clock.Sample(s)), append(want, p.stack())
			continue
		}
		depth := 1 + i/3
		s.IP, s.Period = p.PCs()[depth]-1, 1
		s.Callchain = append([]uint64{perftest.ContextUser, s.IP}, p.PCs()[depth+1:]...)
		records, want = append(records, faults.Sample(s)), append(want, strings.Join(p.names[depth:], " "))
	}
	rec := perftest.Recording{Events: []*perftest.Event{clock, faults}, Arch: p.uname,
		BuildIDs: [][]byte{perftest.BuildID(perftest.User, p.mmap.Path, p.BuildID)}, Records: perftest.Compress(records, 1<<17, 60000, false)}
	path := filepath.Join(testenv.Root(t), "internal", "testbins", "perf", "calls.data")
	if *updatePerfExample {
		capturetest.PutFile(t, path, rec.File())
	}
	readPerfFile(t, path, capture.Options{}).check(t, "", want...)
}

// FuzzPerf goes on from records to address spaces and stacks.
func FuzzPerf(f *testing.F) {
	p := x86PerfProgram(f)
	p.mmap.Path = "/calls-gcc"
	rec := p.recording()
	e := rec.Events[0]
	e.StackRoom, e.Monotonic = 512, true
	rec.Records[0] = e.Sample(p.sample)
	rec.Add(perfKernelMmap(e, perfKernelText, 0x345), e.Fork(3, 8, 8, 7), e.Exit(9, 8, 8), e.Ksymbol(3, 0xffffffffc0000000, 16, "bpf", false),
		e.Mmap(perftest.Mmap{Time: 3, PID: 7, Start: 0x1000, Len: 0x2000, Path: "//anon"}),
		e.Mmap(perftest.Mmap{Time: 3, PID: 7, Start: 0x9000, Len: 0x1000, Path: "/jit-7.dump"}),
		e.Sample(perftest.Sample{Time: 6, PID: 7, TID: 7, Callchain: []uint64{perftest.ContextKernel, perfKernelText + 0x200, perftest.ContextUser, 0x1008}}),
		perftest.BuildID(perftest.User, p.mmap.Path, p.BuildID))
	f.Add(rec.Pipe(), []byte(jitTestDump(0)))
	f.Add(rec.File(), []byte(jitTestDump(1)))
	root := f.TempDir()
	f.Setenv("PERF_BUILDID_DIR", root)
	capturetest.PutFile(f, root+p.mmap.Path, capturetest.Contents(f, p.Program))
	opts := &capture.Options{Root: root, Kallsyms: capturetest.PutFile(f, root+"/kallsyms", []byte(perfKallsyms))}
	store := module.NewStore(nil)
	// Making the file anew for each input would take a third of the time.
	dumpFile, err := os.Create(root + "/jit-7.dump")
	if err != nil {
		f.Fatal(err)
	}
	defer func() { _ = dumpFile.Close() }()
	f.Fuzz(func(t *testing.T, data, dump []byte) {
		if !bytes.HasPrefix(data, []byte("PERFILE2")) {
			return
		}
		_, err := dumpFile.WriteAt(dump, 0)
		if err := errors.Join(err, dumpFile.Truncate(int64(len(dump)))); err != nil {
			t.Fatal(err)
		}
		r, err := capture.NewReader(bytes.NewReader(data), store, opts)
		if err != nil {
			return
		}
		defer func() { _ = r.Close() }()
		for s, err := range r.Samples() {
			if err != nil {
				return
			}
			if _, end := perfStack(s); end.Reason == 0 || s.Arch == 0 {
				t.Errorf("a sample of %v ends as %v", s.Arch, end)
			}
		}
	})
}

// A recording that was cut off names no architecture, and here its files are gone too.
func TestPerfArchitectureFromRegisters(t *testing.T) {
	for _, target := range testenv.Targets {
		p := newPerfProgram(t, testbins.Get(t, target.Arch, "calls-gcc"))
		p.uname, p.mmap.Path = "", "/no/such/app"
		rec := p.recording()
		if got := readPerf(t, rec.File(), capture.Options{}).samples[0].Arch; got != target.Arch {
			t.Errorf("got %v, want %v", got, target.Arch)
		}
	}
}

func TestPerfRemovedKernelCodeLosesItsName(t *testing.T) {
	const addr = 0xffffffffc0800000
	e := &perftest.Event{Fields: perftest.Flat}
	rec := perftest.Recording{Events: []*perftest.Event{e}}
	rec.Add(e.Ksymbol(1, addr, 64, "bpf_prog", false), e.Sample(perftest.Sample{Time: 2, Mode: perftest.Kernel, IP: addr}),
		e.Ksymbol(3, addr, 64, "bpf_prog", true), e.Sample(perftest.Sample{Time: 4, Mode: perftest.Kernel, IP: addr}))
	readPerf(t, rec.File(), capture.Options{}).check(t, "kernel frames have no names", "bpf_prog", "?")
}

func TestPerfHeaderOfADirectory(t *testing.T) {
	rec := perftest.Recording{Events: []*perftest.Event{{Fields: perftest.Flat}}, Folder: true}
	readPerf(t, rec.File(), capture.Options{}).check(t, "only the header")
}

func TestPerfMissingKallsyms(t *testing.T) {
	rec := perftest.Recording{Events: []*perftest.Event{{Fields: perftest.Flat}}}
	_, err := capture.NewReader(bytes.NewReader(rec.Pipe()), nil, &capture.Options{Kallsyms: filepath.Join(t.TempDir(), "absent")})
	if !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestPerfSampleOfA32BitProgram(t *testing.T) {
	const abi32, abi64 = 1, 2 // PERF_SAMPLE_REGS_ABI_*
	p := x86PerfProgram(t)
	rec := p.recording()
	regs := binary.LittleEndian.AppendUint64(nil, abi64)
	for _, value := range p.sample.Regs {
		regs = binary.LittleEndian.AppendUint64(regs, value)
	}
	rec.Records[0][bytes.Index(rec.Records[0], regs)] = abi32
	readPerf(t, rec.File(), capture.Options{}).check(t, "32-bit program", p.names[0])
}

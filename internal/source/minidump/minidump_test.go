package minidump_test

import (
	"bytes"
	"context"
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool"
	"example.com/unspool/capture"
	"example.com/unspool/cause"
	"example.com/unspool/internal/source/minidump/dumpfile"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

var architectures = []machine.Arch{machine.AMD64, machine.ARM64, machine.RISCV64}

// A result is all that reading a capture gives.
type result struct {
	stacks   []*unspool.Stack
	snapshot bytes.Buffer
	warnings string
	err      error
}

func read(data []byte, opts unspool.Options) (res *result) {
	res = &result{}
	opts.Capture.Warn = func(err error) { res.warnings += err.Error() + "\n" }
	r, err := capture.NewReaderAt(context.Background(), bytes.NewReader(data), int64(len(data)), opts.Store, &opts.Capture)
	if err != nil {
		return &result{err: err}
	}
	defer func() { _ = r.Close() }()
	tracer, w := unspool.NewTracer(&opts), capture.NewWriter(&res.snapshot)
	for s, err := range r.Samples() {
		if err != nil {
			return &result{err: err}
		}
		res.err = errors.Join(res.err, w.Write(s))
		res.stacks = append(res.stacks, new(unspool.Stack))
		tracer.Trace(context.Background(), res.stacks[len(res.stacks)-1], s)
	}
	return res
}

// check compares the first stack with what the fixture's sources say.
func (r *result) check(t *testing.T, what string, f testbins.Fixture) {
	t.Helper()
	if r.err != nil {
		t.Fatalf("%v, %s: %v", f, what, r.err)
	}
	same := slices.EqualFunc(r.stacks[0].Frames, f.Frames, func(a unspool.Frame, b testbins.Frame) bool {
		return a.PC == b.PC && a.Function == b.Function
	})
	if !same || r.stacks[0].End.Reason != unwind.Complete {
		t.Errorf("%v, %s:\n%v%s", f, what, r.stacks[0], r.warnings)
	}
}

func TestBreakpadAndCrashpad(t *testing.T) {
	for _, arch := range architectures {
		for _, name := range []string{"calls-gcc", "calls-clang"} {
			for _, w := range []writer{breakpad, crashpad} {
				f := testbins.Get(t, arch, name)
				got := read(dumpOf(t, f, w).bytes(), unspool.Options{})
				got.check(t, string(w), f)
				read(got.snapshot.Bytes(), unspool.Options{}).check(t, "the snapshot of "+string(w), f)

				wantName, wantCommand := threadName, []string(nil)
				if w == breakpad {
					wantName, wantCommand = "app", []string{"./app", "two words"}
				}
				s, idle := got.stacks[0], got.stacks[1]
				if s.PID != pid || s.TID != crashedTID || s.Name != wantName || s.Signal != 11 || !slices.Equal(s.Command, wantCommand) {
					t.Errorf("%v, %s: %#v", f, w, s)
				}
				if idle.TID != idleTID || idle.Signal != 0 || idle.Fault != nil || got.warnings != "" {
					t.Errorf("%v, %s: %v%s", f, w, idle, got.warnings)
				}
			}
		}
	}
}

func TestMemory64List(t *testing.T) {
	f := testbins.Get(t, machine.AMD64, "calls-gcc")
	d := dumpOf(t, f, crashpad)
	d.full = true
	read(d.bytes(), unspool.Options{}).check(t, "a full dump", f)
}

func TestEveryRegisterIsRead(t *testing.T) {
	for _, arch := range architectures {
		for _, w := range []writer{breakpad, crashpad} {
			d := dumpOf(t, testbins.Get(t, arch, "calls-gcc"), w)
			d.regs = machine.NewRegs(arch, 0x999, 0)
			first, last := machine.Reg(0), machine.Reg(31)
			switch arch {
			case machine.AMD64:
				last = 15
			case machine.RISCV64:
				first = 1
			}
			for r := first; r <= last; r++ {
				d.regs.Set(r, 0x100+uint64(r))
			}
			data := d.bytes()
			f, err := dumpfile.Read(bytes.NewReader(data), int64(len(data)))
			if err != nil || f.Threads[1].Regs != d.regs {
				t.Errorf("%v, %s: %+v, %v", arch, w, f, err)
			}
		}
	}
}

func TestFaults(t *testing.T) {
	f := testbins.Get(t, machine.AMD64, "calls-gcc")
	for name, c := range map[string]struct {
		signal, code    int32
		address, sender uint64
		want            *cause.Fault
	}{
		"a fault":          {11, 1, 0x18, 0, &cause.Fault{Signal: 11, Code: "SEGV_MAPERR", Address: 0x18, HasAddress: true}},
		"no address":       {11, 128, 0, 0, &cause.Fault{Signal: 11, Code: "SI_KERNEL"}},
		"Breakpad's abort": {6, -6, 1000<<32 | 42, 0, &cause.Fault{Signal: 6, Code: "SI_TKILL", Sender: 42}},
		"Crashpad's kill":  {6, 0, 0, 42, &cause.Fault{Signal: 6, Code: "SI_USER", Sender: 42}},
		"lldb 19":          {11, 0, f.Frames[0].PC, 0, &cause.Fault{Signal: 11}},
		"a later lldb":     {11, 0x4c4c4442, f.Frames[0].PC, 0, &cause.Fault{Signal: 11}},
		"lldb's own stop":  {19, 0, f.Frames[0].PC, 0, nil},
		"a dump on demand": {-1, 0, 0, 0, nil},
	} {
		d := dumpOf(t, f, crashpad)
		d.signal, d.code, d.address, d.sender = c.signal, c.code, c.address, c.sender
		r, err := capture.NewReader(bytes.NewReader(d.bytes()), nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		for s, err := range r.Samples() {
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(c.want, s.Fault); diff != "" || s.TID != crashedTID || s.Signal != max(int(c.signal), 0) {
				t.Errorf("%s: thread %d, signal %d\n%s", name, s.TID, s.Signal, diff)
			}
			break
		}
		_ = r.Close()
	}
}

// An archive is a Fetcher of one program.
type archive string

func (a archive) Fetch(context.Context, module.BuildID, module.Artifact) (string, error) {
	return string(a), nil
}

// lld's code is not at the offset of its address, so a base alone does not give offsets.
func TestFileThatArrivesLater(t *testing.T) {
	for _, arch := range architectures {
		f := testbins.Get(t, arch, "calls-clang")
		d := dumpOf(t, f, crashpad)
		d.path = "libgone.so.1"
		without := read(d.bytes(), unspool.Options{})
		if s := without.stacks[0]; s.End.Reason != unwind.NoModule || s.Frames[0].BuildID != module.BuildID(f.BuildID) {
			t.Errorf("%v: %v", f, s)
		}
		read(d.bytes(), unspool.Options{Fetcher: archive(f.Program)}).check(t, "fetched", f)
		supplied := unspool.Options{Store: module.NewStore(&module.Options{Files: []string{f.Program}})}
		read(without.snapshot.Bytes(), supplied).check(t, "a snapshot that was made without the file", f)
		read(d.bytes(), supplied).check(t, "supplied", f)
		read(d.bytes(), unspool.Options{Capture: capture.Options{Executable: f.Program}}).check(t, "as the executable", f)
	}
}

func TestLibraryIsFoundByItsName(t *testing.T) {
	f, root := testbins.Get(t, machine.ARM64, "calls-clang"), t.TempDir()
	if err := os.CopyFS(filepath.Join(root, "usr/lib/aarch64-linux-gnu"), os.DirFS(filepath.Dir(f.Program))); err != nil {
		t.Fatal(err)
	}
	d := dumpOf(t, f, crashpad)
	d.path = filepath.Base(f.Program)
	for _, confine := range []bool{false, true} {
		read(d.bytes(), unspool.Options{Capture: capture.Options{Root: root, Confine: confine}}).check(t, "under a root", f)
	}
}

func TestBreakpadsChecksum(t *testing.T) {
	f, dir := testbins.Get(t, machine.AMD64, "calls-gcc"), t.TempDir()
	program, err := os.ReadFile(f.Program)
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := elf.NewFile(bytes.NewReader(program))
	if err != nil {
		t.Fatal(err)
	}
	const noteTypeAt = 8
	program[parsed.Section(".note.gnu.build-id").Offset+noteTypeAt] = 0
	var sum [16]byte
	text := parsed.Section(".text")
	for at := uint64(0); at < min(text.Size, 4096); at += 16 {
		for i := range sum {
			sum[i] ^= program[text.Offset+at+uint64(i)]
		}
	}
	d := dumpOf(t, f, breakpad)
	d.path, d.id = filepath.Join(dir, "app"), hex.EncodeToString(sum[:])
	if err := os.WriteFile(d.path, program, 0o644); err != nil {
		t.Fatal(err)
	}
	read(d.bytes(), unspool.Options{}).check(t, "the same file", f)
	d.id = strings.Repeat("ab", len(sum))
	if got := read(d.bytes(), unspool.Options{}); !errors.Is(got.stacks[0].End.Err, module.ErrMismatch) {
		t.Errorf("another file is believed: %v", got.stacks[0])
	}
}

func TestOtherSystemsAreRefused(t *testing.T) {
	d := dumpOf(t, testbins.Get(t, machine.AMD64, "calls-gcc"), crashpad)
	for platform, name := range map[uint32]string{2: "from Windows", 0x8101: "from macOS"} {
		d.platform = platform
		if err := read(d.bytes(), unspool.Options{}).err; !errors.Is(err, capture.ErrFormat) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestLimits(t *testing.T) {
	whole := dumpOf(t, testbins.Get(t, machine.AMD64, "calls-gcc"), breakpad).bytes()
	streamAt := func(index int) uint32 { return binary.LittleEndian.Uint32(whole[directoryAt+12*index+8:]) }
	for what, countAt := range map[string]uint32{"streams": 8, "threads": streamAt(0), "modules": streamAt(1), "ranges of memory": streamAt(2)} {
		data := slices.Clone(whole)
		binary.LittleEndian.PutUint32(data[countAt:], 1<<30)
		if err := read(data, unspool.Options{}).err; err == nil || !strings.Contains(err.Error(), what+", more than the limit") {
			t.Errorf("%s: %v", what, err)
		}
	}
}

func TestCutShort(t *testing.T) {
	for _, arch := range architectures {
		f := testbins.Get(t, arch, "calls-clang")
		whole := dumpOf(t, f, breakpad).bytes()
		threadList := whole[directoryAt+4:]
		threadsEnd := int(binary.LittleEndian.Uint32(threadList) + binary.LittleEndian.Uint32(threadList[4:]))
		opts := unspool.Options{Store: module.NewStore(nil), NoSymbols: true}
		for size := len(whole) - 1; size > max(len(dumpfile.Magic), threadsEnd-200); size -= 23 {
			got := read(whole[:size], opts)
			if got.err != nil {
				if size >= threadsEnd || !strings.Contains(got.err.Error(), "cut short") {
					t.Errorf("%v, %d bytes: %v", arch, size, got.err)
				}
				continue
			}
			if !strings.Contains(got.warnings, "cut short") || (size >= threadsEnd && len(got.stacks) != 2) {
				t.Errorf("%v, %d bytes: %d stacks, and %q", arch, size, len(got.stacks), got.warnings)
			}
		}
		read(whole[:len(whole)-len(dumpOf(t, f, breakpad).maps())+30], unspool.Options{}).check(t, "within the maps", f)
	}
}

const threadedProgram = `
#include <pthread.h>
#include <unistd.h>
pthread_barrier_t started;
volatile int sink;
__attribute__((noipa)) void *worker(void *arg) { pthread_barrier_wait(&started); for (;;) pause(); }
__attribute__((noipa)) void poke(int *p) { *p = 1; }
int main(void) {
	pthread_t thread;
	pthread_barrier_init(&started, 0, 2);
	pthread_create(&thread, 0, worker, 0);
	pthread_barrier_wait(&started);
	poke(0);
	return sink;
}`

// The program has no build ID, so it is known by lldb's checksum, and libc by its ID.
func TestDumpFromLLDB(t *testing.T) {
	testenv.Host(t)
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "p.c"), []byte(threadedProgram), 0o644); err != nil {
		t.Fatal(err)
	}
	testenv.Run(t, dir, testenv.Tool(t, "gcc"), "-O2", "-pthread", "-Wl,--build-id=none", "p.c", "-o", "p")
	testenv.Run(t, dir, testenv.Tool(t, "lldb-19"), "-x", "-b", "-O", "settings set symbols.enable-external-lookup false",
		"-O", "settings set target.disable-aslr false", "-o", "run",
		"-k", "process save-core --plugin-name=minidump --style stack p.dmp", "-k", "kill", "-k", "quit 0", "./p")
	data, err := os.ReadFile(filepath.Join(dir, "p.dmp"))
	if err != nil {
		t.Fatal(err)
	}
	got := read(data, unspool.Options{})
	var ours [][]string
	for _, s := range got.stacks {
		var names []string
		for _, f := range s.Frames {
			if filepath.Base(f.Module) == "p" {
				names = append(names, f.Function)
			}
		}
		if s.End.Reason != unwind.Complete {
			t.Error(s)
		}
		ours = append(ours, names)
	}
	if diff := cmp.Diff([][]string{{"poke", "main", "_start"}, {"worker"}}, ours); diff != "" || got.err != nil {
		t.Fatal(diff, got.err, got.warnings)
	}
	if s := got.stacks[0]; s.Signal != 11 || s.Fault.HasAddress || s.Name != "p" || s.PID != s.TID || len(s.Command) != 1 {
		t.Errorf("%#v", s)
	}
}

func FuzzMinidump(f *testing.F) {
	for _, arch := range architectures {
		for _, w := range []writer{breakpad, crashpad} {
			d := dumpOf(f, testbins.Get(f, arch, "calls-gcc"), w)
			d.path, d.stack.Data = "/app", d.stack.Data[:64]
			f.Add(d.bytes())
		}
	}
	// The paths in the input must lead nowhere.
	opts := &capture.Options{Root: f.TempDir(), Confine: true}
	store := module.NewStore(&module.Options{DebugDirs: []string{}})
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := capture.NewReaderAt(context.Background(), bytes.NewReader(data), int64(len(data)), store, opts)
		if err != nil {
			return
		}
		defer func() { _ = r.Close() }()
		for s, err := range r.Samples() {
			if err != nil || r.Format() != capture.Minidump {
				return
			}
			stack := s.Thread.Stack
			again := make([]byte, len(stack.Data))
			if n, _ := s.Thread.Memory.ReadMemory(again, stack.Addr); !bytes.Equal(again[:n], stack.Data) || s.Arch == 0 {
				t.Errorf("thread %d, of %v: its stack is not what its memory has", s.TID, s.Arch)
			}
		}
	})
}

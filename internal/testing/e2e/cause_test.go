package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool"
	"example.com/unspool/capture"
	"example.com/unspool/cause"
	"example.com/unspool/internal/testing/coretest"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/module"
)

// reportOptions asks for everything, and does without the debug files that this machine may have.
func reportOptions(t testing.TB) *unspool.Options {
	store := module.NewStore(&module.Options{DebugDirs: []string{}})
	t.Cleanup(func() { _ = store.Close() })
	return &unspool.Options{Store: store, Registers: true, Modules: true, SourceLines: 1}
}

func collectStacks(t testing.TB, stacks iter.Seq2[*unspool.Stack, error]) (all []*unspool.Stack) {
	t.Helper()
	for s, err := range stacks {
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, s)
	}
	return all
}

// report returns the stacks of a core, having checked that its snapshot gives the same.
func (w workshop) report(core string) []*unspool.Stack {
	w.Helper()
	opts := reportOptions(w)
	stacks := collectStacks(w, unspool.File(w.Context(), core, opts))
	r, err := capture.Open(core, opts.Store, nil)
	w.wantSameReportFromSnapshot(stacks, r, err)
	return stacks
}

func (w workshop) wantSameReportFromSnapshot(stacks []*unspool.Stack, r *capture.Reader, err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
	defer func() { _ = r.Close() }()
	var saved bytes.Buffer
	writer := capture.NewWriter(&saved)
	for sample, err := range r.Samples() {
		if err == nil {
			err = writer.Write(sample)
		}
		if err != nil {
			w.Fatal(err)
		}
	}
	if err := os.WriteFile(w.path("saved.jsonl"), saved.Bytes(), 0o600); err != nil {
		w.Fatal(err)
	}
	again := collectStacks(w, unspool.File(w.Context(), w.path("saved.jsonl"), reportOptions(w)))
	if diff := cmp.Diff(fmt.Sprint(stacks), fmt.Sprint(again)); diff != "" {
		w.Errorf("the report differs (-source +snapshot):\n%s", diff)
	}
}

// announced returns the number that causes.c wrote before it died, or 0.
func (w workshop) announced() uint64 {
	text, _ := os.ReadFile(w.path("address"))
	_ = os.Remove(w.path("address"))
	n, _ := strconv.ParseUint(string(text), 10, 64)
	return n
}

// A death is one way in which causes.c dies.
type death struct {
	args      string
	signal    int
	code      string
	region    cause.Region
	message   string // a part of it
	signature string
}

const (
	inStore  = "store < run < main"
	inCheck  = "check < run < main"
	inGiveUp = "give_up < run < main"
	asserted = `check: Assertion ` + "`" + `n == 4242 && "\033[2J"' failed.`
)

// deathsAnywhere need no note of the last signal, which qemu's cores lack.
var deathsAnywhere = []death{
	{"null raises", 11, "SEGV_MAPERR", cause.NearNull, "", inStore},
	{"unmapped aborts", 11, "SEGV_MAPERR", cause.Unmapped, "", inStore},
	{"null crashes", 11, "SEGV_MAPERR", cause.NearNull, "", inStore},
	{"null returns", 11, "SEGV_MAPERR", cause.NearNull, "", inStore},
	{"read-only raises", 11, "SEGV_ACCERR", cause.ReadOnly, "", inStore},
	{"read-only plain-aborts", 11, "SEGV_ACCERR", cause.ReadOnly, "", inStore},
	{"overflow altstack-aborts", 11, "*", cause.StackOverflow, "", "ping < pong"},
	{"assert", 6, "*", "", asserted, inCheck},
	{"assert plain-raises", 6, "*", "", asserted, inCheck},
	{"free", 6, "*", "", "double free", "free_twice < run < main"},
	// What is left of an earlier crash, which the program survived, is not this one's.
	{"abort-later escapes", 6, "*", "", "", inGiveUp},
}

var deathsOnHost = []death{
	{"null", 11, "SEGV_MAPERR", cause.NearNull, "", inStore},
	{"unmapped", 11, "SEGV_MAPERR", cause.Unmapped, "", inStore},
	{"no-access", 11, "SEGV_ACCERR", cause.NoAccess, "", inStore},
	{"data", 11, "SEGV_ACCERR", cause.NotExecutable, "", "?? < jump < run"},
	{"non-canonical", 11, "SI_KERNEL", "", "", inStore},
	{"non-canonical plain-aborts", 11, "SI_KERNEL", "", "", inStore},
	{"unmapped altstack-returns", 11, "SEGV_MAPERR", cause.Unmapped, "", inStore},
	{"unmapped plain-returns", 11, "SEGV_MAPERR", cause.Unmapped, "", inStore},
	{"past-file", 7, "BUS_ADRERR", "", "", inStore},
	{"past-file plain-raises", 7, "BUS_ADRERR", "", "", inStore},
	{"divide plain-aborts", 8, "FPE_INTDIV", "", "", "divide < run < main"},
	{"overflow", 11, "SEGV_MAPERR", cause.StackOverflow, "", "ping < pong"},
	{"overflow raises", 11, "SI_KERNEL", cause.StackOverflow, "", "ping < pong"},
	{"thread-overflow", 11, "SEGV_ACCERR", cause.StackOverflow, "", "ping < pong"},
	{"abort", 6, "SI_TKILL", "", "", inGiveUp},
	{"killed", 6, "SI_USER", "", "", "*"},
	{"killed raises", 6, "SI_USER", "", "", "*"},
	{"raise-later escapes", 6, "SI_TKILL", "", "", "run < *"},
	{"alarm escapes", 11, "SEGV_MAPERR", cause.NearNull, "", "store < alarmed < *"},
}

func (d death) check(t *testing.T, s *unspool.Stack, announced uint64) {
	t.Helper()
	f := s.Fault
	if f == nil {
		t.Fatalf("no fault in\n%v", s)
	}
	like := func(got, want string) bool {
		prefix, open := strings.CutSuffix(want, "*")
		return got == want || (open && strings.HasPrefix(got, prefix))
	}
	if f.Signal != d.signal || !like(f.Code, d.code) || f.Region != d.region {
		t.Errorf("got %+v, want %+v", *f, d)
	}
	switch {
	case f.Code == "SI_USER":
		if f.Sender != int(announced) || f.HasAddress {
			t.Errorf("got %+v, want a signal from process %d", *f, announced)
		}
	case f.Code == "SI_KERNEL" && f.HasAddress:
		t.Errorf("got %+v, where the kernel gives no address", *f)
	case announced != 0 && (f.Address != announced || !f.HasAddress):
		t.Errorf("got %+v, want the address %#x", *f, announced)
	}
	if !strings.Contains(s.Message, d.message) || (s.Message == "") != (d.message == "") {
		t.Errorf("got the message %q, want %q", s.Message, d.message)
	}
	if got := s.Signature(); !like(got, d.signature) {
		t.Errorf("got the signature %q, want %q", got, d.signature)
	}
}

// crashAs runs the target's "prog" on a small stack, and returns the path of its core.
func (w workshop) crashAs(target testenv.Target, args string) string {
	w.Helper()
	switch target {
	case arm64: // The filter keeps qemu's own core small.
		return w.crash("echo 0 >/proc/self/coredump_filter; exec qemu-aarch64 -s 262144 ./prog " + args)
	case riscv64:
		return w.crashUnderStub(args)
	}
	return w.crash("ulimit -s 256 && exec ./prog " + args)
}

// crashUnderStub makes the core of a riscv64 program from what gdb sees at its last signal.
func (w workshop) crashUnderStub(args string) string {
	w.Helper()
	script := `rm -f stub guest.json; ulimit -c 0
		"$1" -s 262144 -g stub ./prog $4 &
		until [ -S stub ]; do sleep 0.01; done
		QEMU_PID=$! "$2" -batch -nx -readnever -ex 'target remote ./stub' -x "$3" prog
		kill -KILL $!; wait`
	describe := filepath.Join(testenv.Root(w), "internal", "testing", "e2e", "testdata", "describe_guest.py")
	argv := []string{testenv.Tool(w, "bash"), "-c", script, "bash", testenv.Tool(w, riscv64.QEMU), testenv.Tool(w, "gdb-multiarch"), describe, args}
	out, _ := testenv.Command(w, w.dir, argv...).CombinedOutput()
	core := coretest.Core{Arch: riscv64.Arch}
	text, err := os.ReadFile(w.path("guest.json"))
	if err == nil {
		err = json.Unmarshal(text, &core)
	}
	if err == nil {
		err = os.WriteFile(w.path("core"), core.Bytes(), 0o600)
	}
	if err != nil {
		w.Fatalf("%v\n%s", err, out)
	}
	return w.path("core")
}

func compiler(target testenv.Target, name string) string {
	if target.QEMU == "" {
		return name
	}
	return target.Triple + "-" + name + " -static -fasynchronous-unwind-tables"
}

func TestWhyItDied(t *testing.T) {
	for _, target := range testenv.Targets {
		t.Run(target.Arch.String(), func(t *testing.T) {
			t.Parallel()
			w := newWorkshop(t)
			w.build(compiler(target, "gcc") + " -pthread causes.c")
			deaths := deathsAnywhere
			if target.QEMU == "" {
				deaths = slices.Concat(deaths, deathsOnHost)
			}
			for _, d := range deaths {
				t.Run(d.args, func(t *testing.T) {
					w := workshop{t, w.dir}
					core := w.crashAs(target, d.args)
					d.check(t, w.report(core)[0], w.announced())
				})
			}
		})
	}
}

// Go's handler turns the fault into a panic, and the process then aborts.
func TestFaultBehindAGoPanic(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	testenv.Run(t, testenv.Root(t), "go", "build", "-o", w.path("prog"), "internal/testing/e2e/testdata/stacks/nil_member.go")
	d := death{signal: 11, code: "SEGV_MAPERR", region: cause.NearNull, message: "nil pointer", signature: "main.last < main.main < runtime.main"}
	d.check(t, w.report(w.crash("./prog"))[0], 16)
}

// Go's runtime sends SIGQUIT to every other thread, whose handlers are running in the core.
func TestOneThreadOfAGoProgramCrashes(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	testenv.Tool(t, "gcc")
	testenv.Run(t, testenv.Root(t), "env", "CGO_ENABLED=1", "go", "build", "-o", w.path("prog"), "internal/testing/e2e/testdata/stacks/cgo_null.go")
	stacks := w.report(w.crash("./prog"))
	d := death{signal: 11, code: "SEGV_MAPERR", region: cause.NearNull, signature: "store < *"}
	d.check(t, stacks[0], 24)
	for _, s := range stacks[1:] {
		if s.Crashed() {
			t.Errorf("this thread has not crashed:\n%v", s)
		}
	}
}

func TestFirstFaultInASnapshotTakenWithoutTheProgram(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	w.build("gcc -pthread causes.c")
	core := w.crash("./prog unmapped aborts")
	w.run("mv prog hidden")
	w.report(core)
	w.run("mv hidden prog")
	s := collectStacks(t, unspool.File(t.Context(), w.path("saved.jsonl"), reportOptions(t)))[0]
	death{signal: 11, code: "SEGV_MAPERR", region: cause.Unmapped, signature: inStore}.check(t, s, w.announced())
}

func TestCommandLine(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	w.build("gcc -pthread causes.c")
	long := strings.Repeat("x", 200)
	s := w.report(w.crash(`./prog null '' 'two words' $'\e[2J\xff' ` + long))[0]
	if want := []string{"./prog", "null", "", "two words", "\x1b[2J\xff", long}; !slices.Equal(s.Command, want) {
		t.Errorf("got %q, want %q", s.Command, want)
	}
	s = w.report(w.crash(`./prog null '' $(seq 20000)`))[0]
	if n := len(s.Command); n < 1000 || s.Command[999] != "997" || s.Command[n-1] != "..." {
		t.Errorf("got %d arguments, which end in %q", n, s.Command[max(0, n-3):])
	}
}

func TestUncaughtException(t *testing.T) {
	const uncaught = "uncaught exception of type "
	ways := []struct{ arg, message string }{
		{"runtime_error", uncaught + "std::runtime_error: boom"},
		{"literal", uncaught + "Literal: a literal"},
		{"member", uncaught + "Member: a member that is too long for the small buffer"},
		{"computed", uncaught + "Computed"},
		{"int", uncaught + "int"},
		{"text", uncaught + "char const*: a C string"},
		{"noexcept", uncaught + "std::runtime_error: past noexcept"},
		{"handler", uncaught + "std::runtime_error: handled"},
		{"nested", uncaught + "std::logic_error: second"},
		{"terminate", uncaught + "std::runtime_error: caught"},
		{"rethrown", uncaught + "std::runtime_error: kept"},
		{"abort", ""},
		{"nothing-thrown", ""},
	}
	host := testenv.Targets[0]
	for _, c := range []struct {
		target testenv.Target
		build  string
		ways   int
	}{
		{host, "g++ throws.cc", len(ways)},
		{host, "clang++-19 -O0 -no-pie -fno-pie throws.cc", len(ways)},
		{arm64, compiler(arm64, "g++") + " -O0 throws.cc", 4},
		{riscv64, compiler(riscv64, "g++") + " -O0 throws.cc", 4},
	} {
		t.Run(c.build, func(t *testing.T) {
			t.Parallel()
			w := newWorkshop(t)
			w.build(c.build)
			for _, way := range ways[:c.ways] {
				s := w.report(w.crashAs(c.target, way.arg))[0]
				if s.Message != way.message {
					t.Errorf("%s: got %q, want %q", way.arg, s.Message, way.message)
				}
				if got := s.Signature(); way.arg == "handler" && got != "fail < run < main" {
					t.Errorf("the signature under a terminate handler is %q", got)
				}
			}
		})
	}
}

func TestExceptionWithAShortString(t *testing.T) {
	for _, c := range []struct {
		target testenv.Target
		flags  string
	}{
		{testenv.Targets[0], "-stdlib=libc++"},
		{arm64, "--target=aarch64-linux-gnu -static"},
		{riscv64, "--target=riscv64-linux-gnu -static -fuse-ld=lld"}, // GNU ld 2.40 crashes on clang 19's DWARF.
	} {
		t.Run(c.flags, func(t *testing.T) {
			t.Parallel()
			w := newWorkshop(t)
			if c.target.QEMU != "" {
				c.target.Tool(t, "g++")
			} else if _, err := os.Stat("/usr/lib/llvm-19/lib/libc++.so"); err != nil {
				testenv.Missing(t, "libc++-19-dev")
			}
			w.build("clang++-19 -O2 " + c.flags + " short_string.cc")
			for _, text := range []string{"short", "too-long-to-be-kept-within-the-string"} {
				s := w.report(w.crashAs(c.target, text))[0]
				if want := "uncaught exception of type Error: " + text; s.Message != want {
					t.Errorf("got %q, want %q", s.Message, want)
				}
			}
		})
	}
}

// wantWaits compares the stacks with what the threads of locks.c wrote.
func (w workshop) wantWaits(stacks []*unspool.Stack) {
	w.Helper()
	text, _ := os.ReadFile(w.path("waits"))
	_ = os.Remove(w.path("waits"))
	want, got := map[int]cause.Wait{}, map[int]cause.Wait{}
	for line := range strings.Lines(string(text)) {
		var tid int
		var wait cause.Wait
		var kind string
		if _, err := fmt.Sscan(line, &tid, &wait.Mutex, &wait.Owner, &kind); err != nil {
			w.Fatal(err)
		}
		wait.Deadlock, wait.OwnerGone = kind == "deadlock", kind == "gone"
		want[tid] = wait
	}
	for _, s := range stacks {
		if s.WaitsFor != nil {
			got[s.TID] = *s.WaitsFor
		}
	}
	if diff := cmp.Diff(want, got); diff != "" || len(want) != 11 {
		w.Errorf("%d threads wait (-written +found):\n%s", len(want), diff)
	}
}

func TestWaitsInACore(t *testing.T) {
	for _, target := range testenv.Targets {
		t.Run(target.Arch.String(), func(t *testing.T) {
			t.Parallel()
			w := newWorkshop(t)
			w.build(compiler(target, "gcc") + " -pthread locks.c")
			w.wantWaits(w.report(w.crashAs(target, "abort")))
		})
	}
}

// gdb reads the same core for the registers of a caller, and eu-unstrip for the modules.
func TestDetailsAgreeWithOtherTools(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	w.build("clang-19 -pthread -fuse-ld=lld causes.c")
	core := w.crash("./prog assert")
	s := w.report(core)[0]

	n := slices.IndexFunc(s.Frames, func(f unspool.Frame) bool { return f.Function == "run" })
	d := s.Details[n]
	if len(d.Source) != 3 || d.FirstLine != s.Frames[n].Line-1 || !strings.Contains(d.Source[1], `WAY("assert")`) {
		t.Errorf("got line %d on: %q", d.FirstLine, d.Source)
	}
	registers := testenv.Run(t, w.dir, testenv.Tool(t, "gdb"), "-batch", "-nx", "-ex", "frame function run", "-ex", "info registers", "prog", core)
	registers = strings.Join(strings.Fields(registers), " ")
	known := 0
	for reg, v := range d.Regs.All() {
		known++
		if text := fmt.Sprintf(" %s %#x ", s.Arch.RegName(reg), v); !strings.Contains(registers, text) {
			t.Errorf("gdb does not have%s:\n%s", text, registers)
		}
	}
	if known != 7 {
		t.Errorf("%d registers are known, want rsp and the six that calls preserve", known)
	}

	listed := testenv.Run(t, w.dir, testenv.Tool(t, "eu-unstrip"), "-n", "--core", core)
	for _, m := range s.Modules {
		isListed := func(line string) bool {
			return strings.HasPrefix(line, fmt.Sprintf("%#x+", m.Address)) && strings.Contains(line, " "+string(m.BuildID)+"@")
		}
		if !slices.ContainsFunc(strings.Split(listed, "\n"), isListed) || m.Missing {
			t.Errorf("%+v is not in\n%s", m, listed)
		}
	}
	if len(s.Modules) != strings.Count(listed, "\n") {
		t.Errorf("got %+v, want\n%s", s.Modules, listed)
	}
}

// musl records the owner of only some kinds of mutex.
func TestWaitsOnMusl(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	w.build("musl-gcc locks.c")
	stacks := w.report(w.crash("./prog abort"))
	written, _ := os.ReadFile(w.path("waits"))
	waiting, owned := 0, 0
	for _, s := range stacks {
		if s.WaitsFor == nil {
			continue
		}
		waiting++
		line := fmt.Sprintf("%d %d ", s.TID, s.WaitsFor.Mutex)
		if s.WaitsFor.Owner != 0 {
			owned++
			line += fmt.Sprintf("%d blocked\n", s.WaitsFor.Owner)
		}
		if !strings.Contains(string(written), line) || s.WaitsFor.Deadlock || s.WaitsFor.OwnerGone {
			t.Errorf("thread %d waits for %+v, where it wrote\n%s", s.TID, *s.WaitsFor, written)
		}
	}
	// The wait for the mutex that inherits priority is not found.
	if waiting != 10 || owned != 2 {
		t.Errorf("%d threads wait, and %d for a known owner", waiting, owned)
	}
}

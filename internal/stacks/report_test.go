package stacks

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/cause"
	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSourceLines(t *testing.T) {
	dir := t.TempDir()
	saved := writeFile(t, filepath.Join(dir, "saved.c"), "\ufeffone\r\n\r\n  three\rfour")
	long := strings.Repeat("x", maxSourceBytes)
	huge := writeFile(t, filepath.Join(dir, "huge.c"), long+"\nbeyond\n")
	for _, c := range []struct {
		path        string
		line, first int
		want        []string
	}{
		{saved, 1, 1, []string{"one", ""}},
		{saved, 3, 2, []string{"", "  three", "four"}},
		{saved, 5, 0, nil},
		{saved, 0, 0, nil},
		{huge, 1, 1, []string{long[:maxSourceLine] + "..."}},
		{huge, 2, 0, nil},
		{dir, 1, 0, nil},
		{"/proc/self/status", 1, 0, nil},
	} {
		files := SourceFiles{Context: 1}
		if got, first := files.around(c.path, c.line); !slices.Equal(got, c.want) || first != c.first {
			t.Errorf("%s:%d: got %.600q from line %d, want %q from %d", c.path, c.line, got, first, c.want, c.first)
		}
	}
}

func TestSourceStaysInItsRoot(t *testing.T) {
	dir := t.TempDir()
	root := filepath.Join(dir, "root")
	outside := writeFile(t, filepath.Join(dir, "secret.c"), "outside")
	writeFile(t, filepath.Join(root, "src", "a.c"), "inside")
	if err := os.Symlink(outside, filepath.Join(root, "link.c")); err != nil {
		t.Skip(err)
	}
	for _, c := range []struct {
		root, path string
		confine    bool
		want       string
	}{
		{root, "/src/a.c", true, "inside"},
		{root, "src/a.c", true, "inside"},
		{root, outside, false, "outside"},
		{root, outside, true, ""},
		{root, "../secret.c", true, ""},
		{root, "/link.c", true, ""},
		{"", outside, true, ""},
	} {
		files := SourceFiles{Context: 1, Root: c.root, Confine: c.confine}
		if got, _ := files.around(c.path, 1); strings.Join(got, "") != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

// framesOf makes a frame of each word. "|" is a signal trampoline, and a word with a
// slash is a module whose frame has no name.
func framesOf(words string) (frames []Frame) {
	for i, word := range strings.Fields(words) {
		f := Frame{PC: uint64(i), Place: &Place{Function: word, Linkage: word}}
		switch {
		case word == "|":
			f.Kind = SignalTrampoline
		case strings.Contains(word, "/"):
			f.Place = &Place{Module: word, FileOffset: 0x11, HasFileOffset: true}
		}
		frames = append(frames, f)
	}
	return frames
}

func TestSignature(t *testing.T) {
	for frames, want := range map[string]string{
		"/lib/libc.so.6 abort check main":                                   "check < main",
		"__pthread_kill raise abort __assert_fail a b c d":                  "a < b < c",
		"raise abort core::panicking::panic_fmt app::pick":                  "app::pick",
		"runtime.raise | runtime.crash runtime.gopanic main.f":              "main.f",
		"raise on_abort | raise abort a.cold b.constprop.0":                 "a < b",
		"a on_alarm | read b":                                               "a < on_alarm < |",
		"__solver_MOD_step main":                                            "__solver_MOD_step < main",
		"_ZN3app4loadEi main":                                               "app::load < main",
		"/opt/v2/app main":                                                  "app+0x10 < main",
		"/lib/libc.so.6 abort":                                              "libc.so.6+0x10 < abort",
		"raise abort mine _ZN10__cxxabiv111__terminateEPFvvE __cxa_throw a": "a",
		"": "",
	} {
		s := Stack{Frames: framesOf(frames)}
		if got := s.Signature(); got != want {
			t.Errorf("%s: got %q, want %q", frames, got, want)
		}
	}
	for _, start := range []string{"leaf pong ", "pong ", ""} {
		s := Stack{Frames: framesOf(start + strings.Repeat("ping pong ", 9) + "main"), Fault: &cause.Fault{Region: cause.StackOverflow}}
		if got := s.Signature(); got != "ping < pong" {
			t.Errorf("an overflow in %q gives %q", start, got)
		}
	}
}

func TestGrouper(t *testing.T) {
	const sigsegv, sigstop = 11, 19
	var g Grouper
	var reused Stack
	for tid, c := range []struct {
		frames string
		signal int
	}{{"a main", sigstop}, {"b main", 0}, {"a main", 0}, {"a main", sigsegv}, {"a other", 0}, {"a main", 0}, {"b main", 0}} {
		reused = Stack{TID: tid, Signal: c.signal, Weight: 10, Frames: append(reused.Frames[:0], framesOf(c.frames)...)}
		g.Add(&reused)
	}
	want := []struct {
		function string
		tids     []int
	}{{"a", []int{3}}, {"a", []int{4}}, {"b", []int{1, 6}}, {"a", []int{0, 2, 5}}}
	groups := g.Stacks()
	if len(groups) != len(want) {
		t.Fatalf("got %d groups", len(groups))
	}
	for i, s := range groups {
		var tids []int
		for _, m := range s.Group.Members {
			tids = append(tids, m.TID)
		}
		if s.Frames[0].Function != want[i].function || !slices.Equal(tids, want[i].tids) || s.Group.Count != len(tids) || s.Weight != uint64(10*len(tids)) {
			t.Errorf("group %d is in %s, with %+v and weight %d", i, s.Frames[0].Function, s.Group, s.Weight)
		}
	}
}

func TestGrouperGivesTheCommandLineFirst(t *testing.T) {
	var g Grouper
	g.Add(&Stack{PID: 1, TID: 1, Frames: framesOf("idle main"), Command: []string{"app"}})
	g.Add(&Stack{PID: 1, TID: 2, Frames: framesOf("idle main")})
	g.Add(&Stack{PID: 1, TID: 3, Frames: framesOf("busy main")})
	groups := g.Stacks()
	if groups[0].TID != 3 || len(groups[0].Command) != 1 || groups[1].Command != nil {
		t.Errorf("got the command lines %q and %q", groups[0].Command, groups[1].Command)
	}
}

func TestSignatureSkipsTheRuntimeBetweenAProgramsFrames(t *testing.T) {
	for frames, want := range map[string]string{
		"boom runtime.asmcgocall runtime.cgocall main._Cfunc_boom main.main runtime.main": "boom < main._Cfunc_boom < main.main",
		"less std::__introsort_loop std::__introsort_loop std::sort rank main":            "less < rank < main",
		"fail main __libc_start_main _start":                                              "fail < main < __libc_start_main",
	} {
		s := Stack{Frames: framesOf(frames)}
		if got := s.Signature(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestSignatureOfACrashInATimersHandler(t *testing.T) {
	s := Stack{Frames: framesOf("tick __restore_rt anywhere main")}
	s.Frames[1].Kind = SignalTrampoline
	if got := s.Signature(); got != "tick < __restore_rt" {
		t.Errorf("got %q", got)
	}
}

func TestInterpretedFramesHaveNoRegisters(t *testing.T) {
	const pc, sp = 0x1000, 0x2000
	s := &Stack{Frames: []Frame{{PC: pc, SP: sp, Kind: Interpreted}, {PC: pc, SP: sp}}, Details: make([]Detail, 2)}
	NewTracer(Options{Unwinder: unwind.New(nil)}).addRegisters(s, &unwind.Thread{Regs: machine.NewRegs(machine.AMD64, pc, sp)})
	if s.Details[0].Regs.Arch() != 0 || s.Details[1].Regs.PC() != pc {
		t.Errorf("got %+v", s.Details)
	}
}

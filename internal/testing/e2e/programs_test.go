package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

var arm64, riscv64 = testenv.Targets[1], testenv.Targets[2]

// A workshop is a directory in which programs are built and run.
type workshop struct {
	testing.TB
	dir string
}

func newWorkshop(t testing.TB) workshop {
	testenv.Host(t)
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return workshop{t, dir}
}

func (w workshop) path(name string) string { return filepath.Join(w.dir, name) }

// run runs a command line, whose source files are in testdata/stacks. A compiler
// is told to keep every call that the source has, under its own name.
func (w workshop) run(line string) string {
	w.Helper()
	argv := strings.Fields(line)
	var flags []string
	switch tool := argv[0]; {
	case strings.HasSuffix(tool, "gcc") || strings.HasSuffix(tool, "g++"):
		flags = []string{"-fno-ipa-cp", "-fno-ipa-sra", "-fno-reorder-blocks-and-partition"}
		fallthrough
	case strings.HasPrefix(tool, "clang"):
		flags = append(flags, "-g", "-O2", "-w", "-fno-optimize-sibling-calls")
	}
	for i, arg := range argv {
		if slices.Contains([]string{".c", ".cc", ".S"}, filepath.Ext(arg)) && !filepath.IsAbs(arg) {
			argv[i] = filepath.Join(testenv.Root(w), "internal", "testing", "e2e", "testdata", "stacks", arg)
		}
		if linker, ok := strings.CutPrefix(arg, "-fuse-ld="); ok {
			testenv.Tool(w, map[string]string{"lld": "ld.lld-19", "mold": "mold"}[linker])
		}
	}
	return testenv.Run(w, w.dir, slices.Concat([]string{testenv.Tool(w, argv[0])}, flags, argv[1:])...)
}

// crash runs a shell command that dumps core, and returns the core's path.
func (w workshop) crash(command string) string {
	w.Helper()
	pattern := "core*"
	if emulator := regexp.MustCompile(`qemu-\w+`).FindString(command); emulator != "" {
		testenv.Tool(w, emulator)
		pattern = "qemu_*.core"
	}
	for _, old := range w.glob(pattern) {
		_ = os.Remove(old)
	}
	cmd := testenv.Command(w, w.dir, testenv.Tool(w, "bash"), "-c", "unset LD_BIND_NOW; ulimit -c unlimited && "+command)
	out, err := cmd.CombinedOutput()
	if cores := w.glob(pattern); len(cores) == 1 {
		return cores[0]
	}
	if setting, _ := os.ReadFile("/proc/sys/kernel/core_pattern"); !bytes.HasPrefix(setting, []byte("core")) || bytes.Contains(out, []byte("ulimit")) {
		testenv.Missing(w, "core dumps in the working directory (kernel.core_pattern=core, no hard limit)")
	}
	w.Fatalf("%s left no core: %v\n%s", command, err, out)
	return ""
}

func (w workshop) glob(pattern string) []string {
	matches, _ := filepath.Glob(w.path(pattern))
	return matches
}

// A stack is a thread that has been unwound and named.
type stack struct {
	*capture.Sample
	frames []unwind.Frame
	names  []string // with inlined calls; "??" if there is none
	end    unwind.End
}

// An inspector reads captures with one Store, and collects the warnings.
type inspector struct {
	testing.TB
	store      *module.Store
	unwinder   *unwind.Unwinder
	symbolizer *symbol.Symbolizer
	opts       capture.Options
	warnings   []string
}

func newInspector(t testing.TB) *inspector {
	// Without debug files, what is installed on this machine changes no stack.
	s := &inspector{TB: t, store: module.NewStore(&module.Options{DebugDirs: []string{}}), unwinder: unwind.New(nil)}
	s.symbolizer = symbol.New(&symbol.Options{Names: symbol.Short})
	s.opts.Warn = func(err error) { s.warnings = append(s.warnings, err.Error()) }
	t.Cleanup(func() { _ = s.store.Close() })
	return s
}

func (s *inspector) open(path string) []stack {
	s.Helper()
	return s.read(capture.Open(path, s.store, &s.opts))
}

func (s *inspector) read(r *capture.Reader, err error) (stacks []stack) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { _ = r.Close() })
	for sample, err := range r.Samples() {
		if err != nil {
			s.Fatal(err)
		}
		st := stack{Sample: sample.Clone()}
		st.frames, st.end = s.unwinder.Append(nil, &st.Thread)
		for _, f := range st.frames {
			locations, _ := s.symbolizer.AppendProcess(nil, st.Thread.Space, f.Addr())
			for _, l := range locations {
				if l.Function == "" {
					l.Function = "??"
				}
				st.names = append(st.names, l.Function)
			}
		}
		stacks = append(stacks, st)
	}
	if len(stacks) == 0 {
		s.Fatal("no samples")
	}
	return stacks
}

// matches reports whether the stack starts with the functions of pattern, in
// which "?" is one frame of any name and "..." any number.
func (st stack) matches(pattern string) bool {
	expr := "^"
	for word := range strings.FieldsSeq(pattern) {
		wildcard, ok := map[string]string{"?": `.*\n`, "...": `(?:.*\n)*?`}[word]
		if !ok {
			wildcard = regexp.QuoteMeta(word) + `\n`
		}
		expr += wildcard
	}
	return regexp.MustCompile(expr).MatchString(strings.Join(st.names, "\n") + "\n")
}

func (st stack) String() string {
	return strings.Join(st.names[:min(len(st.names), 20)], " ") + " (" + st.end.String() + ")"
}

func (st stack) want(t testing.TB, pattern string) {
	t.Helper()
	if !st.matches(pattern) || st.end.Reason != unwind.Complete {
		t.Errorf("got %v\nwant %s, and complete", st, pattern)
	}
}

// wantSameFromSnapshot saves the stacks, and reads them with no options and no cache.
func wantSameFromSnapshot(t testing.TB, stacks []stack) {
	t.Helper()
	var out bytes.Buffer
	w := capture.NewWriter(&out)
	for _, st := range stacks {
		if err := w.Write(st.Sample); err != nil {
			t.Fatal(err)
		}
	}
	s := newInspector(t)
	again := s.read(capture.NewReader(&out, s.store, nil))
	if len(again) != len(stacks) {
		t.Fatalf("the snapshot has %d samples, want %d", len(again), len(stacks))
	}
	for i, want := range stacks {
		got := again[i]
		if !slices.Equal(got.frames, want.frames) || !cmp.Equal(got.names, want.names) || got.end.Reason != want.end.Reason || got.TID != want.TID {
			t.Errorf("the snapshot has %v\nwhere its source has %v", got, want)
		}
	}
}

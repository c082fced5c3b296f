package python_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool"
	"example.com/unspool/capture"
	"example.com/unspool/internal/lang"
	"example.com/unspool/internal/lang/python"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/unwind"
)

// A call is what sys._current_frames() says of a frame.
type call struct {
	Function, File  string
	Line, StartLine int
}

// An account has the calls of each parked thread, by its ID.
type account map[int][]call

func testdata(t *testing.T, name string) string {
	return filepath.Join(testenv.Root(t), "internal/testing/e2e/python/testdata", name)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func buildBridge(t *testing.T, compiler ...string) (dir string) {
	dir = t.TempDir()
	testenv.Run(t, dir, append(compiler, "-O1", "-shared", "-fPIC", "-o", "bridge.so", testdata(t, "bridge.c"))...)
	return dir
}

// park runs a command that runs parked.py, until the threads are parked.
func park(t *testing.T, dir string, argv ...string) (pid int, truth account, wait func() error) {
	cmd := testenv.Command(t, dir, argv...)
	cmd.Env = append(cmd.Env, "PYTHONPATH="+dir, "PYTHONWARNINGS=ignore", "PYTHONDONTWRITEBYTECODE=1")
	cmd.Env = append(cmd.Env, "MALLOC_ARENA_MAX=1") // or a core has 64 MiB for each thread
	cmd.Stderr = t.Output()
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context has killed it
	line, err := bufio.NewReader(out).ReadBytes('\n')
	check(t, err)
	check(t, json.Unmarshal(line, &truth))
	return cmd.Process.Pid, truth, cmd.Wait
}

func options(t *testing.T) *unspool.Options {
	opts := &unspool.Options{Capture: capture.Options{Python: true}}
	opts.Symbols.NoLines = true
	opts.Capture.Warn = func(err error) {
		if strings.Contains(err.Error(), "Python") {
			t.Error(err)
		}
	}
	return opts
}

// checkStacks holds stacks to the interpreter's account, and checks their order among the C frames.
func checkStacks(t *testing.T, truth account, stacks func(func(*unspool.Stack, error) bool)) {
	t.Helper()
	got := account{}
	for stack, err := range stacks {
		check(t, err)
		if truth[stack.TID] == nil {
			continue
		}
		var mixed []string
		for i, f := range stack.Frames {
			if f.Kind == unspool.Interpreted || strings.HasPrefix(f.Function, "c_") {
				mixed = append(mixed, f.Function)
			}
			if f.Kind != unspool.Interpreted {
				continue
			}
			got[stack.TID] = append(got[stack.TID], call{f.Function, f.File, f.Line, f.StartLine})
			host := slices.IndexFunc(stack.Frames[i:], func(f unspool.Frame) bool { return f.Kind == unspool.Call })
			if host < 0 || !strings.HasPrefix(stack.Frames[i+host].Function, "_PyEval_EvalFrameDefault") || stack.Frames[i+host].PC != f.PC {
				t.Errorf("%s is not run by the evaluation loop:\n%v", f.Function, stack)
			}
		}
		for i := 1; i < len(mixed); i++ {
			if strings.HasSuffix(mixed[i-1], "_from_c") != (mixed[i] == "c_call") {
				t.Errorf("%s is called by %s:\n%v", mixed[i-1], mixed[i], stack)
			}
		}
	}
	if diff := cmp.Diff(truth, got); diff != "" {
		t.Errorf("frames (-sys._current_frames +got):\n%s", diff)
	}
}

func TestInterpreters(t *testing.T) {
	for _, py := range testenv.Pythons(t) {
		t.Run(py.ABI, func(t *testing.T) {
			dir := buildBridge(t, testenv.Tool(t, "gcc"), "-I", py.Include)
			pid, truth, _ := park(t, dir, py.Path, testdata(t, "parked.py"))
			t.Run("process", func(t *testing.T) { checkStacks(t, truth, unspool.Process(t.Context(), pid, options(t))) })
			t.Run("text", func(t *testing.T) { checkText(t, pid) })
			t.Run("one thread at a time", func(t *testing.T) { checkSampling(t, pid, truth) })
			t.Run("core and snapshot", func(t *testing.T) { checkCore(t, pid, truth) })
			t.Run("libpython", func(t *testing.T) {
				library := filepath.Join(py.LibDir, "libpython"+py.ABI+".so")
				if _, err := os.Stat(library); err != nil {
					t.Skip(err)
				}
				testenv.Run(t, dir, "gcc", "-o", "embed", testdata(t, "embed.c"), library, "-Wl,-rpath,"+py.LibDir)
				home := filepath.Dir(filepath.Dir(py.Path))
				pid, truth, _ := park(t, dir, "env", "PYTHONHOME="+home, "./embed", testdata(t, "parked.py"))
				checkStacks(t, truth, unspool.Process(t.Context(), pid, options(t)))
			})
		})
	}
}

func checkText(t *testing.T, pid int) {
	for stack, err := range unspool.Process(t.Context(), pid, options(t)) {
		check(t, err)
		text := stack.String()
		isRight := strings.Contains(text, " in recurses at ") && strings.Contains(text, " more times") && strings.Contains(text, " in <module> at ")
		if stack.TID == pid && (!isRight || strings.Contains(text, "Py")) {
			t.Errorf("want the recursion and the interpreter folded:\n%s", text)
		}
	}
}

func checkCore(t *testing.T, pid int, truth account) {
	dir := t.TempDir()
	testenv.Run(t, dir, testenv.Tool(t, "gdb"), "-nx", "-batch", "--readnever", "-p", strconv.Itoa(pid), "-ex", "gcore core")
	core := filepath.Join(dir, "core")
	checkStacks(t, truth, unspool.File(t.Context(), core, options(t)))

	r, err := capture.Open(core, nil, &options(t).Capture)
	check(t, err)
	defer func() { _ = r.Close() }()
	snapshot, err := os.Create(filepath.Join(dir, "snapshot"))
	check(t, err)
	w := capture.NewWriter(snapshot)
	for s, err := range r.Samples() {
		check(t, err)
		check(t, w.Write(s))
	}
	check(t, snapshot.Close())
	checkStacks(t, truth, unspool.File(t.Context(), snapshot.Name(), options(t)))
}

type processMemory struct{ *os.File }

func (m processMemory) ReadMemory(p []byte, addr uint64) (int, error) {
	return m.ReadAt(p, int64(addr))
}

// checkSampling reads as a sampler does. The stacks are known from unwinding them.
func checkSampling(t *testing.T, pid int, truth account) {
	space, err := capture.SpaceOf(pid, nil, nil)
	check(t, err)
	file, err := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
	check(t, err)
	defer func() { _ = file.Close() }()
	reader := python.Find(&lang.Process{Space: space, Warn: func(err error) { t.Error(err) }})
	for stack, err := range unspool.Process(t.Context(), pid, &unspool.Options{NoSymbols: true}) {
		check(t, err)
		if truth[stack.TID] == nil {
			continue
		}
		thread := python.Thread{TID: stack.TID, SP: stack.Frames[0].SP, StackEnd: stack.Frames[len(stack.Frames)-1].SP}
		if i := slices.IndexFunc(stack.Frames, func(f unspool.Frame) bool { return f.Method == unwind.Signal }); i >= 0 {
			thread.SP = stack.Frames[i].SP
		}
		var frames []unwind.InterpretedFrame
		read := func() { frames, err = reader.AppendThread(frames[:0], processMemory{file}, thread) }
		if allocations := testing.AllocsPerRun(3, read); allocations > 0 || err != nil {
			t.Errorf("%v allocations when warm; error %v", allocations, err)
		}
		var got []call
		for _, f := range frames {
			got = append(got, call{f.Function, f.File, f.Line, f.StartLine})
		}
		if diff := cmp.Diff(truth[stack.TID], got); diff != "" {
			t.Errorf("frames (-sys._current_frames +got):\n%s", diff)
		}
	}
}

func TestARM64Core(t *testing.T) {
	root := os.Getenv("UNSPOOL_TEST_ARM64_ROOT")
	if root == "" {
		t.Skip("needs UNSPOOL_TEST_ARM64_ROOT")
	}
	include := filepath.Join(root, "usr/include")
	dir := buildBridge(t, testenv.Tool(t, "aarch64-linux-gnu-gcc"), "-I", filepath.Join(include, "python3.11"), "-idirafter", include)
	program := filepath.Join(root, "usr/bin/python3.11")
	// The limit is for the core that qemu writes. The filter keeps qemu's own small.
	const script = `ulimit -c unlimited; ulimit -s 1024; echo 0 > /proc/$$/coredump_filter; exec "$@"`
	_, truth, wait := park(t, dir, "sh", "-c", script, "sh", testenv.Tool(t, "qemu-aarch64"), "-L", root, program, testdata(t, "parked.py"), "abort")
	_ = wait() // it aborts
	cores, _ := filepath.Glob(filepath.Join(dir, "qemu_*.core"))
	if len(cores) != 1 {
		t.Fatalf("qemu wrote the cores %q", cores)
	}
	check(t, os.MkdirAll(filepath.Join(dir, "root", dir), 0o755))
	for from, to := range map[string]string{"lib": root + "/lib", "usr": root + "/usr", dir + "/bridge.so": dir + "/bridge.so"} {
		testenv.Run(t, dir, "cp", "-a", to, filepath.Join("root", from))
	}
	opts := options(t)
	opts.Capture.Executable = program
	opts.Capture.Root = filepath.Join(dir, "root")
	checkStacks(t, truth, unspool.File(t.Context(), cores[0], opts))
}

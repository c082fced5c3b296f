package live_test

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"example.com/unspool/capture"
	"example.com/unspool/internal/source/live/ptrace"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

// A generator is a running testdata/generator.c.
type generator struct {
	pid            int
	program        string
	function, code uint64 // the addresses that it printed
	stop           func()
}

func startGenerator(t *testing.T) (g generator) {
	testenv.Host(t)
	dir := t.TempDir()
	g.program = filepath.Join(dir, "generator")
	testenv.Run(t, "testdata", testenv.Tool(t, "gcc"), "-o", g.program, "generator.c")
	cmd := testenv.Command(t, dir, g.program)
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	g.pid = cmd.Process.Pid
	g.stop = func() {
		_ = stdin.Close()
		_ = cmd.Wait()
	}
	t.Cleanup(g.stop)
	if _, err := fmt.Fscanf(bufio.NewReader(stdout), "%x %x", &g.function, &g.code); err != nil {
		t.Fatal(err)
	}
	return g
}

func wantName(t *testing.T, space *module.Space, addr uint64, want string) {
	t.Helper()
	locations, err := symbol.New(nil).AppendProcess(nil, space, addr)
	if err != nil || locations[0].Function != want {
		t.Errorf("%#x is %+v (%v), want %s", addr, locations, err, want)
	}
}

func TestSpaceOutlastsTheProcessAndItsFiles(t *testing.T) {
	g := startGenerator(t)
	perfMap := fmt.Sprintf("/tmp/perf-%d.map", g.pid)
	if err := os.WriteFile(perfMap, fmt.Appendf(nil, "%x 10 generated\n", g.code), 0o666); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.Remove(perfMap) })
	if err := os.Remove(g.program); err != nil {
		t.Fatal(err)
	}

	space, err := capture.SpaceOf(g.pid, nil, &capture.Options{Warn: func(err error) { t.Error(err) }})
	if err != nil {
		t.Fatal(err)
	}
	g.stop()
	wantName(t, space, g.function, "its_own")
	wantName(t, space, g.code, "generated")

	_, err = capture.SpaceOf(g.pid, nil, nil)
	if !errors.Is(err, fs.ErrNotExist) || !strings.HasPrefix(err.Error(), fmt.Sprintf("process %d: ", g.pid)) {
		t.Errorf("after its exit, got %v", err)
	}
}

// A process can have only one tracer, so this would fail if SpaceOf attached to it.
func TestSpaceOfDoesNotTrace(t *testing.T) {
	g := startGenerator(t)
	var space *module.Space
	err := ptrace.Stop(t.Context(), g.pid, func([]ptrace.Thread) (err error) {
		space, err = capture.SpaceOf(g.pid, nil, nil)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	wantName(t, space, g.function, "its_own")
}

func TestSpaceOfWarnsOfTheWrongExecutable(t *testing.T) {
	g := startGenerator(t)
	other, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	var warning error
	space, err := capture.SpaceOf(g.pid, nil, &capture.Options{Executable: other, Warn: func(err error) { warning = err }})
	if err != nil {
		t.Fatal(err)
	}
	if !errors.Is(warning, module.ErrMismatch) {
		t.Errorf("got the warning %v", warning)
	}
	wantName(t, space, g.function, "its_own")
}

// Root that accesses files as another user may still read a process's maps, but
// not its memory, whose file only the owner may open.
func TestSpaceOfWithoutItsMemory(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("needs root")
	}
	g := startGenerator(t)
	const nobody = 65534
	runtime.LockOSThread() // the ID is per thread; a thread that stays locked ends with the test
	_ = unix.Setfsuid(nobody)
	defer func() { _ = unix.Setfsuid(0) }()
	if _, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", g.pid)); err != nil {
		t.Skip("needs CAP_SYS_PTRACE")
	}

	var warning error
	space, err := capture.SpaceOf(g.pid, nil, &capture.Options{Warn: func(err error) { warning = err }})
	if err != nil {
		t.Fatal(err)
	}
	if !errors.Is(warning, fs.ErrPermission) {
		t.Errorf("got the warning %v", warning)
	}
	wantName(t, space, g.function, "its_own")
}

package perf

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/perf/perfdata"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

func TestFileWrittenDuringTheRecording(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs a Linux host")
	}
	path := filepath.Join(t.TempDir(), "app")
	install := func(name string, when time.Time) string {
		fixture := testbins.Get(t, machine.AMD64, name)
		data, err := os.ReadFile(fixture.Program)
		if err := errors.Join(err, os.WriteFile(path, data, 0o666), os.Chtimes(path, when, when)); err != nil {
			t.Fatal(err)
		}
		return fixture.BuildID
	}
	start := time.Now().Add(time.Hour)
	id := install("calls-gcc", start.Add(5*time.Second))
	status, _ := statFile("", path)
	warnings := 0
	in := source.NewInput("perf.data", module.NewStore(nil), &source.Options{Warn: func(error) { warnings++ }})
	defer func() { _ = in.Store.Close() }()
	mapAt := func(f *files, seconds float64) (string, error) {
		return source.BuildIDOf(f.module(&perfdata.Mmap{Path: path, Inode: status.inode, Time: uint64(seconds * 1e9)}, false))
	}

	// The records are from 100 s to 109 s, in a recording that took 10 s.
	f := newFiles(in, &perfdata.Header{FirstSample: 100e9, LastSample: 109e9}, fileStatus{created: start, modified: start.Add(10 * time.Second)})
	for _, c := range []struct {
		seconds  float64
		refused  bool
		warnings int
	}{{0, true, 0}, {100, true, 0}, {103, true, 0}, {106, false, 0}, {104.5, false, 1}} {
		got, err := mapAt(f, c.seconds)
		if errors.Is(err, module.ErrMismatch) != c.refused || (got == id) == c.refused || warnings != c.warnings {
			t.Errorf("mapped at %v s: got %q, %v, and %d warnings", c.seconds, got, err, warnings)
		}
	}

	stream := newFiles(in, &perfdata.Header{}, fileStatus{})
	for i, name := range []string{"calls-fp", "calls-gcc"} {
		want := install(name, start.Add(time.Duration(i)*time.Second))
		if got, err := mapAt(stream, 1); got != want || warnings != 2+i {
			t.Errorf("%s in a stream: got %q, %v, and %d warnings", name, got, err, warnings)
		}
	}
}

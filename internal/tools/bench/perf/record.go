package main

import (
	"bytes"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

//go:embed testdata
var workloads embed.FS

// A bench is a directory with the workloads, their recordings and perf's build ID cache.
type bench struct{ dir string }

func newBench(dir string) (bench, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return bench{}, err
	}
	if _, err := os.Lstat(filepath.Join(dir, "mixed.py")); err != nil { // or dir was kept from an earlier run
		if err := placeWorkloads(dir); err != nil {
			return bench{}, err
		}
	}
	if err := os.Setenv("DEBUGINFOD_URLS", ""); err != nil {
		return bench{}, err
	}
	return bench{dir}, os.Setenv("PERF_BUILDID_DIR", filepath.Join(dir, "cache"))
}

func placeWorkloads(dir string) error {
	sources, err := fs.Sub(workloads, "testdata")
	if err != nil {
		return err
	}
	if err := os.CopyFS(dir, sources); err != nil {
		return err
	}
	root, err := bench{}.run("go", "list", "-m", "-f", "{{.Dir}}")
	if err != nil {
		return err
	}
	return os.Symlink(filepath.Join(strings.TrimSpace(root), "internal/tools/bench/unwind/testdata/mixed.py"), filepath.Join(dir, "mixed.py"))
}

// run runs a command in the directory, and returns its standard output.
func (b bench) run(argv ...string) (string, error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = b.dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(argv, " "), err, &stderr)
	}
	return string(out), nil
}

// A workload is a program that runs for the CPU seconds given as a last argument.
type workload struct {
	name         string
	build, start []string
}

var runtimes = []workload{
	{name: "python3.11", start: []string{"/usr/bin/python3.11", "mixed.py"}},
	{name: "node", start: []string{"node", "--perf-basic-prof", "work.js"}},
	{name: "java", build: []string{"javac", "Work.java"},
		start: []string{"java", "-XX:+PreserveFramePointer", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "Work"}},
	{name: "go", build: []string{"go", "build", "-ldflags=-s -w", "-o", "work", "work.go"}, start: []string{"./work"}},
}

func (b bench) perf(args ...string) []string {
	return append([]string{"perf", "--buildid-dir", filepath.Join(b.dir, "cache")}, args...)
}

// record samples w for some seconds, and returns the recording's path.
func (b bench) record(w workload, seconds float64, options ...string) (string, error) {
	if w.build != nil {
		if _, err := b.run(w.build...); err != nil {
			return "", err
		}
	}
	if os.Geteuid() == 0 { // only root may have a buffer that a busy machine does not overrun
		options = append(options, "-m", "16M")
	}
	path := filepath.Join(b.dir, w.name+".data")
	_, err := b.run(slices.Concat(b.perf("record", "-q", "-e", "cpu-clock", "-o", path), options, []string{"--"},
		w.start, []string{strconv.FormatFloat(seconds, 'f', -1, 64)})...)
	return path, err
}

package perf_test

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testing/capturetest"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// A realPerf is a folder to record in, with a build ID cache of its own.
type realPerf struct {
	*testing.T
	dir  string
	perf []string
}

func newRealPerf(t *testing.T) realPerf {
	perf, dir := testenv.Perf(t), t.TempDir()
	t.Setenv("PERF_BUILDID_DIR", dir+"/cache")
	return realPerf{t, dir, []string{perf, "--buildid-dir", dir + "/cache"}}
}

// build compiles a program that spins in a function of its own name.
func (p realPerf) build(name string, flags ...string) string {
	source := filepath.Join(testenv.Root(p), "internal", "source", "perf", "testdata", "perfspin.c")
	testenv.Run(p, p.dir, append([]string{testenv.Tool(p, "gcc"), "-O1", "-DNAME=" + name, "-o", name, source}, flags...)...)
	return filepath.Join(p.dir, name)
}

func (p realPerf) recorder(output, options string, argv ...string) []string {
	if os.Geteuid() == 0 { // only root may have a buffer that a busy machine does not overrun
		options = "-m 8M " + options
	}
	return slices.Concat(p.perf, strings.Fields("record -q --no-bpf-event -e cpu-clock -F 999 "+options), []string{"-o", output}, argv)
}

func (p realPerf) record(options string, argv ...string) string {
	path := filepath.Join(p.TempDir(), "perf.data")
	testenv.Run(p, p.dir, p.recorder(path, options, argv...)...)
	return path
}

// count returns how many stacks hold the words, and how many of those are complete.
func (run perfRun) count(words string) (n, complete int) {
	for _, s := range run.samples {
		if stack, end := perfStack(s); strings.Contains(stack, words) {
			if n++; end.Reason == unwind.Complete {
				complete++
			}
		}
	}
	return n, complete
}

// listed returns the samples as perf reads them, sorted: perf does not merge a folder by time.
func (p realPerf) listed(path string) (lines []string) {
	for line := range strings.Lines(testenv.Run(p, p.dir, append(p.perf, "script", "-G", "--ns", "-F", "comm,pid,tid,time,period,event", "-i", path)...)) {
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	return slices.Sorted(slices.Values(lines))
}

func (run perfRun) listed() (lines []string) {
	for _, s := range run.samples {
		lines = append(lines, fmt.Sprintf("%s %d/%d %d.%09d: %d %s:", s.Name, s.PID, s.TID, s.Time/time.Second, s.Time%time.Second, s.Weight, s.Event))
	}
	return slices.Sorted(slices.Values(lines))
}

func TestRealPerfForms(t *testing.T) {
	p := newRealPerf(t)
	both := []string{"sh", "-c", p.build("one") + " 80 & " + p.build("two") + " 80; wait"}
	for name, options := range map[string]string{
		"file": "", "compressed": "-z", "folder": "--threads -z", "kernel's build IDs": "--buildid-mmap",
		"pipe": "-z", "two layouts": "-e page-faults/call-graph=fp,period=20/",
	} {
		t.Run(name, func(t *testing.T) {
			p.T, options = t, options+" --call-graph dwarf"
			var path string
			if name == "pipe" {
				path = capturetest.PutFile(t, t.TempDir()+"/pipe", []byte(testenv.Run(t, p.dir, p.recorder("-", options, both...)...)))
			} else {
				path = p.record(options, both...)
			}
			run := readPerfFile(t, path, capture.Options{})
			if diff := cmp.Diff(p.listed(path), run.listed()); diff != "" {
				t.Errorf("(-perf +ours):\n%s", diff)
			}
			if !slices.IsSortedFunc(run.samples, func(a, b *capture.Sample) int { return int(a.Time - b.Time) }) {
				t.Error("the samples are out of order")
			}
			run.samples = slices.DeleteFunc(run.samples, func(s *capture.Sample) bool { return !strings.HasPrefix(s.Event, "cpu-clock") })
			for _, words := range []string{"one main", "two main", "clock_gettime one main"} {
				if n, complete := run.count(words); n == 0 || complete != n {
					t.Errorf("%d stacks have %q, and %d of them are complete; warnings: %s", n, words, complete, run.warnings)
				}
			}
			checkKernelNames(t, run)
		})
	}
}

// checkKernelNames holds the kernel's frames against /proc/kallsyms.
func checkKernelNames(t *testing.T, run perfRun) {
	for _, s := range run.samples {
		if len(s.Thread.Recorded) == 0 || strings.Contains(run.warnings, "kptr_restrict") {
			continue
		}
		pc := s.Thread.Recorded[0].PC
		locations, _ := perfSymbolizer.AppendProcess(nil, s.Thread.Space, pc)
		line := fmt.Sprintf("%x t %s", pc-locations[0].Offset, locations[0].Linkage)
		if locations[0].Linkage == "" || !bytes.Contains(bytes.ToLower(capturetest.Contents(t, "/proc/kallsyms")), []byte(strings.ToLower(line))) {
			t.Errorf("/proc/kallsyms has no %q; warnings: %s", line, run.warnings)
		}
		return
	}
}

func TestRealPerfFramePointers(t *testing.T) {
	p := newRealPerf(t)
	run := readPerfFile(t, p.record("-g", p.build("spin", "-fno-omit-frame-pointer"), "100"), capture.Options{})
	if n, _ := run.count("spin main"); n == 0 {
		t.Errorf("none of %d callchains has spin and main", len(run.samples))
	}
}

// sampleSize is about what a sample with the default stack copy takes.
const sampleSize = 8500

// startAndAwait starts perf, and waits until it has written some samples.
func (p realPerf) startAndAwait(cmd *exec.Cmd, path string, samples int64) {
	if err := cmd.Start(); err != nil {
		p.Fatal(err)
	}
	written := testenv.Eventually(func() bool {
		info, err := os.Stat(path)
		return err == nil && info.Size() > samples*sampleSize
	})
	if !written {
		p.Errorf("perf has not written %d samples", samples)
	}
}

// wholeSamples counts the sample records that a perf.data file holds in full. An
// estimate from its size would depend on the host's kernel.
func wholeSamples(file []byte) (n int) {
	const dataOffsetAt, recordSample = 40, 9
	records := file[binary.LittleEndian.Uint64(file[dataOffsetAt:]):]
	for len(records) >= 8 {
		kind, size := binary.LittleEndian.Uint32(records), int(binary.LittleEndian.Uint16(records[6:]))
		if size == 0 || size > len(records) {
			break
		}
		if kind == recordSample {
			n++
		}
		records = records[size:]
	}
	return n
}

// With a buffer for each CPU, the kill could lose the one that has the mappings.
func TestRealPerfKilled(t *testing.T) {
	p := newRealPerf(t)
	path := p.dir + "/perf.data"
	cmd := testenv.Command(t, p.dir, p.recorder(path, "--per-thread --call-graph dwarf", p.build("spin"), "20000")...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.startAndAwait(cmd, path, 60)
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
	_ = cmd.Wait()
	run := readPerfFile(t, path, capture.Options{})
	whole := wholeSamples(capturetest.Contents(t, path))
	if n, complete := run.count("spin main"); len(run.samples) != whole || n == 0 || complete != n || !strings.Contains(run.warnings, "cut off") {
		t.Errorf("%d samples of %d, %d in the program, %d complete; warnings: %s", len(run.samples), whole, n, complete, run.warnings)
	}
}

// unshare returns the start of a command that runs a script in namespaces of its own.
func (p realPerf) unshare(options ...string) []string {
	argv := slices.Concat([]string{testenv.Tool(p, "unshare"), "-m"}, options, []string{"sh", "-c"})
	if testenv.Command(p, p.dir, append(argv, "true")...).Run() != nil {
		testenv.Missing(p, "the right to make namespaces")
	}
	return argv
}

func TestRealPerfContainer(t *testing.T) {
	p := newRealPerf(t)
	host, inside := p.build("host"), p.build("inside")
	argv := append(p.unshare(), fmt.Sprintf("mount --bind %s %s && exec %[2]s 100", inside, host))
	for _, options := range []string{"", "-z", "--buildid-mmap"} {
		path := p.record(options+" --call-graph dwarf", argv...)
		if n, _ := readPerfFile(t, path, capture.Options{}).count("host"); n > 0 {
			t.Errorf("perf record %s: %d stacks have the host's names", options, n)
		}
		exe := capturetest.PutFile(t, t.TempDir()+"/host", capturetest.Contents(t, inside))
		if n, _ := readPerfFile(t, path, capture.Options{Executable: exe}).count("inside main"); n < 50 {
			t.Errorf("perf record %s: given the executable, %d stacks have its names", options, n)
		}
	}
}

func TestRealPerfProgramReplacedMeanwhile(t *testing.T) {
	p := newRealPerf(t)
	first, second := p.build("first"), p.build("second")
	path := p.dir + "/perf.data"
	cmd := testenv.Command(t, p.dir, p.recorder(path, "-m 128 --call-graph dwarf", first, "400")...)
	p.startAndAwait(cmd, path, 10)
	if err := errors.Join(os.Rename(capturetest.PutFile(t, p.dir+"/new", capturetest.Contents(t, second)), first), cmd.Wait()); err != nil {
		t.Fatal(err)
	}
	run := readPerfFile(t, path, capture.Options{})
	if n, _ := run.count("second"); n > 0 || len(run.samples) == 0 {
		t.Errorf("%d of %d stacks have the names of the program that took its place", n, len(run.samples))
	}
}

// The process has another program at its path, another ID and another /tmp.
func TestRealPerfRunningContainer(t *testing.T) {
	p := newRealPerf(t)
	inside := p.build("inside", "-DJIT")
	cmd := testenv.Command(t, p.dir, append(p.unshare("-p", "--kill-child"),
		fmt.Sprintf("exec 3<%s && mount -t tmpfs none /tmp && cat <&3 >/tmp/app && chmod +x /tmp/app && exec /tmp/app 60000", inside))...)
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	if _, err := bufio.NewReader(out).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	var pid int
	for _, entry := range strings.Fields(testenv.Run(t, "", testenv.Tool(t, "pgrep"), "-P", strconv.Itoa(cmd.Process.Pid))) {
		pid, _ = strconv.Atoi(entry)
	}
	// On a busy machine the process may hardly run while perf records.
	var run perfRun
	testenv.Eventually(func() bool {
		run = readPerfFile(t, p.record("-z --call-graph dwarf -p "+strconv.Itoa(pid), "sleep", "0.4"), capture.Options{})
		return len(run.samples) >= 10
	})
	if n, complete := run.count("generated inside main"); n == 0 || complete != n {
		t.Errorf("%d of %d samples have the container's names, and %d are complete", n, len(run.samples), complete)
	}

	seen := testenv.Eventually(func() bool {
		r, err := capture.Process(t.Context(), pid, module.NewStore(nil), nil)
		if err != nil {
			t.Fatal(err)
		}
		for s, err := range r.Samples() {
			if err != nil {
				t.Fatal(err)
			}
			if stack, _ := perfStack(s); strings.HasPrefix(stack, "generated inside main") {
				return true
			}
		}
		return false
	})
	if !seen {
		t.Error("the running process was never seen in its generated code")
	}
}

func TestRealNodeJitDump(t *testing.T) {
	p := newRealPerf(t)
	script := capturetest.PutFile(t, p.dir+"/fib.js", []byte(`function fib(n) {
  return n < 2 ? n : fib(n - 1) + fib(n - 2);
}
function outer() { return fib(25) + 1; }
for (const start = process.cpuUsage(); process.cpuUsage(start).user < 400000; ) outer();
`))
	path := p.record("-k mono --call-graph dwarf,32768", testenv.Tool(t, "node"), "--perf-prof", "--perf-prof-unwinding-info", script)
	run := readPerfFile(t, path, capture.Options{})
	var inFib, withLine, complete int
	lines := symbol.New(nil)
	for _, s := range run.samples {
		locations, _ := lines.AppendProcess(nil, s.Thread.Space, s.Thread.Regs.PC())
		if l := locations[0]; strings.Contains(l.Function, "fib ") {
			inFib++
			if l.File == script && (l.Line == 1 || l.Line == 2 || l.Line == 3) {
				withLine++
			}
			if _, end := perfStack(s); end.Reason == unwind.Complete {
				complete++
			}
		}
	}
	if inFib < 100 || withLine < inFib*95/100 || complete < inFib*95/100 {
		t.Errorf("of %d samples %d are in fib, %d with one of its lines, %d complete; warnings: %s", len(run.samples), inFib, withLine, complete, run.warnings)
	}
}

// The recordings that the other tests write are good if perf reads them too.
func TestRealPerfReadsWhatTestsWrite(t *testing.T) {
	p := newRealPerf(t)
	path := capturetest.PutFile(t, p.dir+"/calls.data", capturetest.Contents(t, filepath.Join(testenv.Root(t), "internal/testbins/perf/calls.data")))
	if diff := cmp.Diff(p.listed(path), readPerfFile(t, path, capture.Options{}).listed()); diff != "" {
		t.Errorf("(-perf +ours):\n%s", diff)
	}
}

package perf_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/unspool/capture"
	"example.com/unspool/internal/source/perf"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/capturetest"
	"example.com/unspool/internal/testing/perftest"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// cachePerfFile puts a file in the build ID cache.
func cachePerfFile(t *testing.T, id, kind string, data []byte) {
	capturetest.PutFile(t, filepath.Join(os.Getenv("PERF_BUILDID_DIR"), ".build-id", id[:2], id[2:], kind), data)
}

func TestPerfBuildIDs(t *testing.T) {
	p, other := x86PerfProgram(t), testbins.Get(t, machine.AMD64, "calls-fp")
	p.mmap.Path = capturetest.PutFile(t, filepath.Join(t.TempDir(), "app"), capturetest.Contents(t, other.Program))
	entry := perftest.BuildID(perftest.User, p.mmap.Path, p.BuildID)
	inHeader, late := p.recording(), p.recording()
	inHeader.BuildIDs = [][]byte{entry}
	// As "perf inject -b" does it: the ID comes just before the first sample.
	late.Records = slices.Concat(late.Records[1:], [][]byte{perftest.Round(), entry, late.Records[0]})
	p.mmap.BuildID = p.BuildID
	inMapping := p.recording()
	for form, data := range map[string][]byte{"feature": inHeader.File(), "record": inHeader.Pipe(), "late record": late.Pipe(), "mmap2": inMapping.File()} {
		t.Run(form, func(t *testing.T) {
			t.Setenv("PERF_BUILDID_DIR", t.TempDir())
			run := readPerf(t, data, capture.Options{})
			run.check(t, "", "?")
			if _, end := perfStack(run.samples[0]); end.Reason != unwind.NoModule || !errors.Is(end.Err, module.ErrMismatch) {
				t.Errorf("with another file at the path, the stack ends: %v", end)
			}
			readPerf(t, data, capture.Options{Executable: p.Program}).check(t, "", p.stack())
			cachePerfFile(t, p.BuildID, "elf", capturetest.Contents(t, p.Program))
			readPerf(t, data, capture.Options{}).check(t, "", p.stack())
		})
	}
}

func TestPerfExecutableOfAnotherName(t *testing.T) {
	p := x86PerfProgram(t)
	p.mmap.Path = "/gone/app"
	rec := p.recording()
	readPerf(t, rec.File(), capture.Options{Executable: p.Program}).check(t, "", p.stack())
}

func TestPerfInodes(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs a Linux host")
	}
	t.Setenv("PERF_BUILDID_DIR", t.TempDir())
	p, other := x86PerfProgram(t), testbins.Get(t, machine.AMD64, "calls-fp")
	right, wrong, root := capturetest.Contents(t, p.Program), capturetest.Contents(t, other.Program), t.TempDir()
	p.mmap.Path, p.mmap.PID, p.sample.PID = filepath.Join(t.TempDir(), "app"), 1<<30, 1<<30
	capturetest.PutFile(t, root+p.mmap.Path, right)
	cachePerfFile(t, p.BuildID, "elf", right)
	cachePerfFile(t, other.BuildID, "elf", wrong)
	const refused = "?"
	for _, test := range []struct {
		name          string
		onHost        []byte
		otherInode    bool
		newer         bool // the host's file is younger than the recording
		foreign       bool
		launched      bool
		listed        []string
		opts          capture.Options
		want, warning string
	}{
		{name: "the same file", onHost: right, want: p.stack()},
		{name: "rewritten in place", onHost: wrong, newer: true, want: refused},
		{name: "container", onHost: wrong, otherInode: true, want: refused},
		{name: "container, and perf read the host's file", onHost: wrong, otherInode: true, listed: []string{other.BuildID}, want: refused},
		{name: "the same, with a sysroot", onHost: wrong, otherInode: true, listed: []string{other.BuildID}, opts: capture.Options{Root: root}, want: p.stack()},
		{name: "the same, with the executable", onHost: wrong, otherInode: true, listed: []string{other.BuildID}, opts: capture.Options{Executable: root + p.mmap.Path}, want: p.stack()},
		{name: "container, and perf read its file", onHost: wrong, otherInode: true, listed: []string{p.BuildID}, want: p.stack()},
		{name: "container beside the host's program", onHost: wrong, otherInode: true, listed: []string{other.BuildID, p.BuildID}, want: p.stack()},
		{name: "host's program beside a container", onHost: right, listed: []string{other.BuildID, p.BuildID}, want: p.stack()},
		{name: "installed again", onHost: right, otherInode: true, newer: true, listed: []string{p.BuildID}, want: p.stack()},
		{name: "perf's own command, on a machine of the same name", onHost: right, otherInode: true, launched: true, listed: []string{p.BuildID}, want: p.stack()},
		{name: "another machine", onHost: right, otherInode: true, foreign: true, listed: []string{p.BuildID}, want: p.stack()},
		{name: "another machine, no build ID", onHost: right, otherInode: true, foreign: true, want: p.stack(), warning: "used unchecked"},
	} {
		t.Run(test.name, func(t *testing.T) {
			inode := perf.InodeAt(capturetest.PutFile(t, p.mmap.Path, test.onHost))
			p.mmap.Major, p.mmap.Minor, p.mmap.Inode = int(inode.Major), int(inode.Minor), inode.Number
			p.mmap.Generation = 1 // as "perf inject" makes it up
			if test.otherInode {
				p.mmap.Inode++
			}
			rec := p.recording()
			if rec.Hostname, rec.Release = perf.ThisMachine(); test.foreign {
				rec.Hostname += "-2"
			}
			if e := rec.Events[0]; test.launched {
				rec.Add(e.Comm(0, p.mmap.PID, p.mmap.PID, "perf-exec"), e.Exec(1, p.mmap.PID, "app"))
			}
			for _, id := range test.listed {
				rec.BuildIDs = append(rec.BuildIDs, perftest.BuildID(perftest.User, p.mmap.Path, id))
			}
			path := capturetest.PutFile(t, filepath.Join(t.TempDir(), "perf.data"), rec.File())
			if test.newer {
				if err := os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)); err != nil {
					t.Fatal(err)
				}
			}
			run := readPerfFile(t, path, test.opts)
			run.check(t, test.warning, test.want)
			if _, end := perfStack(run.samples[0]); test.want == refused && !strings.Contains(end.String(), "not the file that ran") {
				t.Errorf("the stack ends: %v", end)
			}
		})
	}
}

func TestPerfVDSO(t *testing.T) {
	t.Setenv("PERF_BUILDID_DIR", t.TempDir())
	p := x86PerfProgram(t) // any ELF file will do
	p.mmap.Path = "[vdso]"
	rec := p.recording()
	rec.Hostname, rec.Release = "elsewhere", "1.0"
	for _, rec.BuildIDs = range [][][]byte{nil, {perftest.BuildID(perftest.User, "[vdso]", p.BuildID)}} {
		if _, end := perfStack(readPerf(t, rec.File(), capture.Options{}).samples[0]); !errors.Is(end.Err, fs.ErrNotExist) {
			t.Errorf("with only this kernel's vDSO, the stack ends: %v", end)
		}
	}
	cachePerfFile(t, p.BuildID, "vdso", capturetest.Contents(t, p.Program))
	readPerf(t, rec.File(), capture.Options{}).check(t, "", p.stack())
}

// An old perf pads a build ID of fewer than 20 bytes with zeros.
func TestPerfPaddedBuildID(t *testing.T) {
	t.Setenv("PERF_BUILDID_DIR", t.TempDir())
	p := x86PerfProgram(t)
	image := capturetest.Contents(t, p.Program)
	note := bytes.Index(image, []byte("\x14\x00\x00\x00\x03\x00\x00\x00GNU\x00")) // its size, NT_GNU_BUILD_ID and owner
	image[note] = 16
	padded := p.BuildID[:32] + "00000000"
	cachePerfFile(t, padded, "vdso", image)

	p.mmap.Path = "[vdso]"
	rec := p.recording()
	rec.BuildIDs = [][]byte{perftest.BuildID(perftest.User, "[vdso]", padded)}
	readPerf(t, rec.File(), capture.Options{}).check(t, "", p.stack())
}

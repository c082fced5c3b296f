package capture_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/capturetest"
	"example.com/unspool/internal/testing/perftest"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// manySamples returns a recording that compresses well.
func manySamples(n int) perftest.Recording {
	e := &perftest.Event{Fields: perftest.Flat}
	records := slices.Repeat([][]byte{e.Sample(perftest.Sample{Time: 1, IP: 1}), perftest.Round()}, n)
	return perftest.Recording{Events: []*perftest.Event{e}, Arch: "x86_64", Records: records}
}

func readAt(ctx context.Context, t *testing.T, data []byte, opts capture.Options) capturetest.Outcome {
	return capturetest.ReadWith(t, opts, func(store *module.Store, opts *capture.Options) (*capture.Reader, error) {
		return capture.NewReaderAt(ctx, bytes.NewReader(data), int64(len(data)), store, opts)
	})
}

func TestMaxBytesHoldsInEveryForm(t *testing.T) {
	const samples = 5000
	rec := manySamples(samples)
	inner := rec
	inner.Records = perftest.Compress(rec.Records, 1<<16, 60000, false)
	size := int64(len(rec.File()))
	for form, data := range map[string][]byte{
		"file":               rec.File(),
		"pipe":               rec.Pipe(),
		"gzipped file":       capturetest.Compressed(t, "gzip", rec.File()),
		"gzipped pipe":       capturetest.Compressed(t, "gzip", rec.Pipe()),
		"compressed records": inner.File(),
	} {
		for how, read := range map[string]func(capture.Options) capturetest.Outcome{
			"a stream":   func(opts capture.Options) capturetest.Outcome { return capturetest.ReadStream(t, data, opts) },
			"a ReaderAt": func(opts capture.Options) capturetest.Outcome { return readAt(t.Context(), t, data, opts) },
		} {
			if o := read(capture.Options{MaxBytes: size / 2}); !errors.Is(o.Err, capture.ErrTooLarge) || o.Warnings != "" {
				t.Errorf("%s as %s, too large: %v, warnings %q", form, how, o.Err, o.Warnings)
			}
			if o := read(capture.Options{MaxBytes: size + 1000}); o.Err != nil || len(o.Samples) != samples {
				t.Errorf("%s as %s: %d samples, %v", form, how, len(o.Samples), o.Err)
			}
		}
	}
}

func TestContextEndsReading(t *testing.T) {
	rec := manySamples(100)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r, err := capture.NewReaderContext(ctx, bytes.NewReader(rec.Pipe()), nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = r.Close() }()
	var errs []error
	for _, err := range r.Samples() {
		errs = append(errs, err)
		cancel()
	}
	if len(errs) != 2 || errs[0] != nil || !errors.Is(errs[1], context.Canceled) {
		t.Errorf("got %v", errs)
	}
	if o := readAt(ctx, t, rec.File(), capture.Options{}); !errors.Is(o.Err, context.Canceled) {
		t.Errorf("opening gave %v", o.Err)
	}
}

func TestConfinedPaths(t *testing.T) {
	f := testbins.Get(t, machine.AMD64, "calls-gcc")
	dir := t.TempDir()
	root := filepath.Join(dir, "root")
	outside := capturetest.PutFile(t, filepath.Join(dir, "outside"), capturetest.Contents(t, f.Program))
	capturetest.PutFile(t, filepath.Join(root, "upload", "inside"), capturetest.Contents(t, f.Program))
	if err := os.Symlink(outside, filepath.Join(root, "upload", "link")); err != nil {
		t.Skip(err)
	}
	for path, isInside := range map[string]bool{"inside": true, "/upload/inside": true, outside: false, "../../outside": false, "link": false} {
		snapshot := capturetest.PutFile(t, filepath.Join(root, "upload", "s.jsonl"), capturetest.SnapshotWithPath(t, f, path, true))
		for _, confine := range []bool{false, true} {
			_, end := capturetest.Walk(capturetest.ReadPath(t, snapshot, capture.Options{Root: root, Confine: confine}).Only(t))
			if found := end.Reason == unwind.Complete; found != (isInside || !confine) {
				t.Errorf("%s, confined %v: %v", path, confine, end)
			}
		}
	}
	given := capture.Options{Root: root, Confine: true, Executable: outside}
	capturetest.WantWholeStack(t, capturetest.ReadStream(t, capturetest.SnapshotWithPath(t, f, "/gone", true), given).Only(t), f)
	capturetest.WantRefusal(t, capturetest.ReadPath(t, f.Snapshot, capture.Options{Confine: true}).Err, "without a root")
}

func locationAt(space *module.Space, addr uint64) symbol.Location {
	locations, _ := symbol.New(nil).AppendProcess(nil, space, addr)
	return locations[0]
}

func TestConfinedRecording(t *testing.T) {
	const mapped, dumped = 0x10000, 0x20000
	f := testbins.Get(t, machine.AMD64, "calls-gcc")
	pc := f.PCs()[0]
	code, _ := capturetest.ReadPath(t, f.Snapshot, capture.Options{}).Only(t).Thread.Space.Find(pc)
	dir := t.TempDir()
	t.Setenv("PERF_BUILDID_DIR", dir)
	capturetest.PutFile(t, filepath.Join(dir, ".build-id", f.BuildID[:2], f.BuildID[2:], "elf"), capturetest.Contents(t, f.Program))
	capturetest.PutFile(t, filepath.Join(dir, "perf-7.map"), []byte("10000 10 mapped\n"))
	capturetest.PutFile(t, filepath.Join(dir, "jit-7.dump"), perftest.NewDump(0, 0).Load(1, dumped, 0, "dumped", []byte{0xc3}))
	e := &perftest.Event{Fields: perftest.Flat, Monotonic: true}
	rec := perftest.Recording{Events: []*perftest.Event{e}, Arch: "x86_64"}
	rec.Add(e.Mmap(perftest.Mmap{PID: 7, Start: code.Start, Len: code.End - code.Start, Offset: code.Offset, Path: "/gone", BuildID: f.BuildID}),
		e.Mmap(perftest.Mmap{PID: 7, Start: mapped, Len: 0x1000, Path: "//anon"}),
		e.Mmap(perftest.Mmap{PID: 7, Start: 0x30000, Len: 0x1000, Path: "/gone/jit-7.dump"}),
		e.Sample(perftest.Sample{Time: 5, PID: 7, TID: 7, IP: pc}))
	path := capturetest.PutFile(t, filepath.Join(dir, "perf.data"), rec.File())

	for _, test := range []struct {
		opts              capture.Options
		cached, generated bool // which are found
	}{
		{capture.Options{Root: t.TempDir()}, true, true},
		{capture.Options{Root: t.TempDir(), Confine: true}, false, false},
		{capture.Options{Root: dir, Confine: true}, false, true},
	} {
		space := capturetest.ReadPath(t, path, test.opts).Only(t).Thread.Space
		for addr, want := range map[uint64]bool{pc: test.cached, mapped: test.generated, dumped: test.generated} {
			if name := locationAt(space, addr).Function; (name != "") != want {
				t.Errorf("%+v: %#x is named %q", test.opts, addr, name)
			}
		}
	}
}

// The program is under the root, and names a file with its debug information that is not.
func TestConfinedDebugFiles(t *testing.T) {
	testenv.Host(t)
	root, debugDir := t.TempDir(), t.TempDir()
	capturetest.PutFile(t, filepath.Join(root, "a.c"), []byte("void _start(void) {}\n"))
	objcopy := testenv.Tool(t, "objcopy")
	testenv.Run(t, root, testenv.Tool(t, "gcc"), "-g", "-nostdlib", "-static", "-Wl,-Ttext=0x401000", "-o", "a", "a.c")
	testenv.Run(t, root, objcopy, "--only-keep-debug", "a", filepath.Join(debugDir, "a.debug"))
	testenv.Run(t, root, objcopy, "--strip-debug", "--add-gnu-debuglink="+filepath.Join(debugDir, "a.debug"), "a")
	const snapshot = `{"snapshot":1,"arch":"x86-64","mappings":[{"start":"0x0","end":"0x100000","path":"/a"}]} {"recorded":[]}`

	// The Store is shared, so what was found for one reader must not serve the next.
	store := module.NewStore(&module.Options{DebugDirs: []string{debugDir}})
	defer func() { _ = store.Close() }()
	for _, confine := range []bool{false, true} {
		r, err := capture.NewReader(bytes.NewReader([]byte(snapshot)), store, &capture.Options{Root: root, Confine: confine})
		if err != nil {
			t.Fatal(err)
		}
		for s, err := range r.Samples() {
			if err != nil {
				t.Fatal(err)
			}
			m, _ := s.Thread.Space.Find(0)
			locations, _ := symbol.New(nil).AppendELF(nil, m.Module, 0x401000)
			if got := locations[0]; got.Function != "_start" || (got.Line == 0) != confine {
				t.Errorf("confined %v: got %+v", confine, got)
			}
		}
		_ = r.Close()
	}
}

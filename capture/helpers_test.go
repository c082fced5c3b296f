package capture_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// An outcome is all that reading a capture gave. Its Reader stays open.
type outcome struct {
	samples  []*capture.Sample
	warnings string
	err      error
}

func readWith(t testing.TB, opts capture.Options, open func(*module.Store, *capture.Options) (*capture.Reader, error)) (o outcome) {
	t.Helper()
	store := module.NewStore(nil)
	t.Cleanup(func() { _ = store.Close() })
	opts.Warn = func(err error) { o.warnings += err.Error() + "\n" }
	r, err := open(store, &opts)
	if err != nil {
		return outcome{err: err}
	}
	t.Cleanup(func() {
		if err := r.Close(); err != nil {
			t.Error(err)
		}
	})
	for s, err := range r.Samples() {
		if o.err = err; err == nil {
			o.samples = append(o.samples, s.Clone())
		}
	}
	return o
}

func readPath(t testing.TB, path string, opts capture.Options) outcome {
	t.Helper()
	return readWith(t, opts, func(s *module.Store, o *capture.Options) (*capture.Reader, error) { return capture.Open(path, s, o) })
}

func readStream(t testing.TB, data []byte, opts capture.Options) outcome {
	t.Helper()
	return readWith(t, opts, func(s *module.Store, o *capture.Options) (*capture.Reader, error) {
		return capture.NewReader(bytes.NewBuffer(data), s, o)
	})
}

// only returns the sample of a capture that must have one, and no error.
func (o outcome) only(t testing.TB) *capture.Sample {
	t.Helper()
	if o.err != nil || len(o.samples) != 1 {
		t.Fatalf("got %d samples and error %v, want one sample", len(o.samples), o.err)
	}
	return o.samples[0]
}

var sharedUnwinder = unwind.New(nil)

func walk(s *capture.Sample) ([]uint64, unwind.End) {
	frames, end := sharedUnwinder.Append(nil, &s.Thread)
	var pcs []uint64
	for _, f := range frames {
		pcs = append(pcs, f.PC)
	}
	return pcs, end
}

func wantWholeStack(t testing.TB, s *capture.Sample, f testbins.Fixture) {
	t.Helper()
	pcs, end := walk(s)
	if diff := cmp.Diff(f.PCs(), pcs); diff != "" || end.Reason != unwind.Complete {
		t.Errorf("stack ended: %v\n(-want +got):\n%s", end, diff)
	}
}

func wantText(t testing.TB, what, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%s is %q, want it to contain %q", what, got, part)
		}
	}
}

func wantRefusal(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	if wantText(t, "the error", err.Error(), parts...); strings.Contains(err.Error(), "\n") {
		t.Errorf("the error %q is more than one line", err)
	}
}

// contents returns a file, unpacked if it is gzipped.
func contents(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err == nil && filepath.Ext(path) == ".gz" {
		var r io.Reader
		if r, err = gzip.NewReader(bytes.NewReader(data)); err == nil {
			data, err = io.ReadAll(r)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func putFile(t testing.TB, path string, data []byte) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func snapshotOf(t testing.TB, samples ...*capture.Sample) []byte {
	t.Helper()
	var out bytes.Buffer
	w := capture.NewWriter(&out)
	for _, s := range samples {
		if err := w.Write(s); err != nil {
			t.Fatal(err)
		}
	}
	return out.Bytes()
}

func fixturesWithCores(t testing.TB) (out []testbins.Fixture) {
	for _, f := range testbins.All(t) {
		if f.Core != "" {
			out = append(out, f)
		}
	}
	return out
}

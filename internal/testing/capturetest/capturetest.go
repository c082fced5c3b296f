// Package capturetest reads captures for the tests of package capture and of
// the sources beneath it.
package capturetest

import (
	"bytes"
	"compress/gzip"
	"errors"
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

// An Outcome is all that reading a capture gave. Its Reader stays open.
type Outcome struct {
	Samples  []*capture.Sample
	Warnings string
	Err      error
}

// ReadWith reads all of the capture that open returns, with a Store of its own.
func ReadWith(t testing.TB, opts capture.Options, open func(*module.Store, *capture.Options) (*capture.Reader, error)) (o Outcome) {
	t.Helper()
	store := module.NewStore(nil)
	t.Cleanup(func() { _ = store.Close() })
	opts.Warn = func(err error) { o.Warnings += err.Error() + "\n" }
	r, err := open(store, &opts)
	if err != nil {
		return Outcome{Err: err}
	}
	t.Cleanup(func() {
		if err := r.Close(); err != nil {
			t.Error(err)
		}
	})
	for s, err := range r.Samples() {
		o.Err = err
		if err == nil {
			o.Samples = append(o.Samples, s.Clone())
		}
	}
	return o
}

// ReadPath reads a capture with capture.Open.
func ReadPath(t testing.TB, path string, opts capture.Options) Outcome {
	t.Helper()
	return ReadWith(t, opts, func(s *module.Store, o *capture.Options) (*capture.Reader, error) { return capture.Open(path, s, o) })
}

// ReadStream reads a capture with capture.NewReader, which cannot seek in it.
func ReadStream(t testing.TB, data []byte, opts capture.Options) Outcome {
	t.Helper()
	return ReadWith(t, opts, func(s *module.Store, o *capture.Options) (*capture.Reader, error) {
		return capture.NewReader(bytes.NewBuffer(data), s, o)
	})
}

// Only returns the sample of a capture that must have one, and no error.
func (o Outcome) Only(t testing.TB) *capture.Sample {
	t.Helper()
	if o.Err != nil || len(o.Samples) != 1 {
		t.Fatalf("got %d samples and error %v, want one sample", len(o.Samples), o.Err)
	}
	return o.Samples[0]
}

// Unwinder is shared by all tests, so that each table is loaded once.
var Unwinder = unwind.New(nil)

// Walk returns the program counters of a sample's stack, and its end.
func Walk(s *capture.Sample) ([]uint64, unwind.End) {
	frames, end := Unwinder.Append(nil, &s.Thread)
	var pcs []uint64
	for _, f := range frames {
		pcs = append(pcs, f.PC)
	}
	return pcs, end
}

// WantWholeStack requires that a sample has the complete stack of a fixture.
func WantWholeStack(t testing.TB, s *capture.Sample, f testbins.Fixture) {
	t.Helper()
	pcs, end := Walk(s)
	if diff := cmp.Diff(f.PCs(), pcs); diff != "" || end.Reason != unwind.Complete {
		t.Errorf("stack ended: %v\n(-want +got):\n%s", end, diff)
	}
}

// WantText requires that got contains each of the parts.
func WantText(t testing.TB, what, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%s is %q, want it to contain %q", what, got, part)
		}
	}
}

// WantRefusal requires an error of one line that contains each of the parts.
func WantRefusal(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	WantText(t, "the error", err.Error(), parts...)
	if strings.Contains(err.Error(), "\n") {
		t.Errorf("the error %q is more than one line", err)
	}
}

// Contents returns a file, unpacked if it is gzipped.
func Contents(t testing.TB, path string) []byte {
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

// PutFile writes a file, with any directories above it, and returns its path.
func PutFile(t testing.TB, path string, data []byte) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, data, 0o777); err != nil {
		t.Fatal(err)
	}
	return path
}

// SnapshotOf returns the samples as a snapshot.
func SnapshotOf(t testing.TB, samples ...*capture.Sample) []byte {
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

// FixturesWithCores returns the fixtures that have a core.
func FixturesWithCores(t testing.TB) (out []testbins.Fixture) {
	for _, f := range testbins.All(t) {
		if f.Core != "" {
			out = append(out, f)
		}
	}
	return out
}

// WantNoModule requires that the stack ends at its first frame, for want of the file.
func WantNoModule(t *testing.T, s *capture.Sample, cause error) {
	t.Helper()
	if pcs, end := Walk(s); len(pcs) != 1 || end.Reason != unwind.NoModule || !errors.Is(end.Err, cause) {
		t.Errorf("got %d frames and %v (%v), want one and %v", len(pcs), end.Reason, end, cause)
	}
}

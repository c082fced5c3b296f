package objfile

import (
	"bytes"
	"debug/elf"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestBuildIDDecidesWhetherAFileIsUsed(t *testing.T) {
	const short, long = "0123456789abcdef", ourID + "abcdabcdabcdabcdabcdabcd"
	zeros := strings.Repeat("0", len(ourID))
	for _, c := range []struct {
		name, inFile, recorded string
		used                   bool
	}{
		{"the same", ourID, ourID, true},
		{"none was recorded", ourID, "", true},
		{"neither has one", "", "", true},
		{"perf padded it", short, short + zeros[len(short):], true},
		{"perf cut it", long, ourID, true},
		{"another", otherID, ourID, false},
		{"the file has none", "", ourID, false},
		{"the file has none, and zeros were recorded", "", zeros, false},
		{"a prefix that perf does not make", ourID, ourID[:16], false},
	} {
		var sections []testSection
		if c.inFile != "" {
			sections = append(sections, buildIDNote(c.inFile))
		}
		path := writeFile(t, t.TempDir(), "prog", buildELF(nil, sections...))
		store := newTestStore(t)
		for _, state := range []string{"closed", "open"} {
			err := tryOpen(store.Handle(Ref{Path: path, BuildID: c.recorded}))
			if (c.used && err != nil) || (!c.used && !errors.Is(err, ErrMismatch)) {
				t.Errorf("%s, with the file %s: got %v", c.name, state, err)
			}
			if err := tryOpen(store.Handle(Ref{Path: path})); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestFallbackNeedsABuildID(t *testing.T) {
	dir, store := t.TempDir(), newTestStore(t)
	ref := Ref{Path: filepath.Join(dir, "gone"), Fallbacks: []string{writeFile(t, dir, "copy", buildELF(nil, buildIDNote(ourID)))}}
	if err := tryOpen(store.Handle(ref)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("with no build ID: got %v, want fs.ErrNotExist", err)
	}
	ref.BuildID = ourID
	if err := tryOpen(store.Handle(ref)); err != nil {
		t.Errorf("with a build ID: %v", err)
	}
}

func TestBuildIDIsNoPath(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir, "prog", buildELF(nil, buildIDNote(ourID)))
	// Taken for a path, this would be dir/.build-id/../prog, whose ID the error would give away.
	if err := tryOpen(newTestStore(t, dir).Handle(Ref{BuildID: "../prog"})); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want fs.ErrNotExist", err)
	}
}

func TestFileThatLostCodeIsRefused(t *testing.T) {
	code := elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_X), Filesz: 1 << 16}
	path := writeFile(t, t.TempDir(), "prog", buildELF([]elf.Prog64{code}))
	if err := tryOpen(newTestStore(t).Handle(Ref{Path: path})); err == nil || !strings.Contains(err.Error(), "before the end of its code") {
		t.Errorf("got %v", err)
	}
}

// A flakyReader fails its first read.
type flakyReader struct {
	io.ReaderAt
	err error
}

func (r *flakyReader) ReadAt(p []byte, offset int64) (int, error) {
	if err := r.err; err != nil {
		r.err = nil
		return 0, err
	}
	return r.ReaderAt.ReadAt(p, offset)
}

func TestOnlyAShortageIsTriedAgain(t *testing.T) {
	data := buildELF(nil)
	for cause, retried := range map[error]bool{syscall.EMFILE: true, syscall.ENOMEM: true, syscall.EIO: false} {
		h := newTestStore(t).Image("image", &flakyReader{bytes.NewReader(data), cause}, int64(len(data)))
		first, second := tryOpen(h), tryOpen(h)
		if !errors.Is(first, cause) || (second == nil) != retried {
			t.Errorf("%v: got %v, and then %v", cause, first, second)
		}
	}
}

func TestHugeImageIsRefused(t *testing.T) {
	h := newTestStore(t).Image("image", bytes.NewReader(buildELF(nil)), maxImage+1)
	if err := tryOpen(h); err == nil || !strings.Contains(err.Error(), "past the limit") {
		t.Errorf("got %v", err)
	}
}

func TestBugIsNotTakenForAChangedFile(t *testing.T) {
	h := newTestStore(t).Handle(Ref{Path: writeFile(t, t.TempDir(), "prog", buildELF(nil))})
	defer func() {
		if recover() == nil {
			t.Error("the nil pointer did not panic")
		}
	}()
	_ = h.Use(func(o *OpenModule) error { return errors.New(o.Main.Find("absent").Name) })
}

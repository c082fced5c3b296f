package objfile

import (
	"debug/elf"
	"errors"
	"path/filepath"
	"testing"
)

func TestDebugLinkToTheFileItselfIsSkipped(t *testing.T) {
	dir := t.TempDir()
	debug := buildELF(nil, buildIDNote(ourID), debugInfo)
	want := writeFile(t, dir, ".debug/prog", debug)
	h := newTestStore(t).Handle(Ref{Path: writeFile(t, dir, "prog", buildELF(nil, buildIDNote(ourID), debugLink("prog", debug)))})
	got, err := pathOf(h, (*OpenModule).Debug)
	if want, _ = filepath.EvalSymlinks(want); got != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestDebugLinkNamesNoDirectory(t *testing.T) {
	dir, debug := t.TempDir(), buildELF(nil, debugInfo)
	writeFile(t, dir, "prog.debug", debug)
	h := newTestStore(t).Handle(Ref{Path: writeFile(t, dir, "bin/prog", buildELF(nil, debugLink("../prog.debug", debug)))})
	if got, err := pathOf(h, (*OpenModule).Debug); got != "" || err != nil {
		t.Errorf("got %q, %v; want no file", got, err)
	}
}

func TestDebugFileUnderOurIDMustHaveIt(t *testing.T) {
	for name, debug := range map[string][]byte{
		"another ID": buildELF(nil, buildIDNote(otherID), debugInfo),
		"no ID":      buildELF(nil, debugInfo),
	} {
		dir := t.TempDir()
		writeFile(t, dir, ".build-id/"+ourID[:2]+"/"+ourID[2:]+".debug", debug)
		h := newTestStore(t, dir).Handle(Ref{Path: writeFile(t, dir, "prog", buildELF(nil, buildIDNote(ourID)))})
		if got, err := pathOf(h, (*OpenModule).Debug); got != "" || !errors.Is(err, ErrMismatch) {
			t.Errorf("%s: got %q, %v; want ErrMismatch", name, got, err)
		}
	}
}

func TestSupplementMustHaveTheLinkedChecksum(t *testing.T) {
	debugSup := func(isSupplement byte, name, checksum string) testSection {
		data := append([]byte{5, 0, isSupplement}, name+"\x00"...)
		data = append(data, byte(len(checksum)/2))
		return testSection{".debug_sup", elf.SHT_PROGBITS, append(data, unhex(checksum)...)}
	}
	for checksum, want := range map[string]error{ourID: nil, otherID: ErrMismatch} {
		dir := t.TempDir()
		writeFile(t, dir, "common", buildELF(nil, debugSup(1, "", checksum)))
		h := newTestStore(t).Handle(Ref{Path: writeFile(t, dir, "prog", buildELF(nil, debugInfo, debugSup(0, "common", ourID)))})
		if got, err := pathOf(h, (*OpenModule).Supplement); !errors.Is(err, want) || (got != "") != (want == nil) {
			t.Errorf("checksum %s: got %q, %v; want %v", checksum, got, err, want)
		}
	}
}

func TestFetchChecksTheFileAndRenamesTheCode(t *testing.T) {
	dir := t.TempDir()
	h := newTestStore(t).Handle(Ref{Path: writeFile(t, dir, "prog", buildELF(nil, buildIDNote(ourID)))})
	serving := func(id string) FetchFunc {
		return func(string, bool) (string, error) {
			return writeFile(t, dir, id, buildELF(nil, buildIDNote(id), debugInfo)), nil
		}
	}
	before, _, _ := h.CodeIDs()
	if err := h.Fetch(serving(otherID)); !errors.Is(err, ErrMismatch) {
		t.Errorf("another build: got %v, want ErrMismatch", err)
	}
	if err := h.Fetch(serving(ourID)); err != nil {
		t.Fatal(err)
	}
	if got, err := pathOf(h, (*OpenModule).DWARF); got != filepath.Join(dir, ourID) {
		t.Errorf("the DWARF is in %q, %v", got, err)
	}
	if after, _, _ := h.CodeIDs(); after == before {
		t.Error("caches would keep the answers that were found without the debug file")
	}
}

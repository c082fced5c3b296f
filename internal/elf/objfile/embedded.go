package objfile

import (
	"debug/elf"
	"os"
	"slices"
)

// A loader can map an ELF image from the middle of a file: from a zip that stores it
// uncompressed, as Android's does, or from the end of a program that carries its
// plug-ins. Only the mapping's offset shows that. Such an image starts on a page,
// or its segments could not be mapped.

const (
	imageAlignment = 4096
	// maxImageLead is how far before its code an image may start.
	maxImageLead = 256 << 20
)

// FindEmbedded returns the Ref of the image whose code is the size bytes at offset
// in h's file, if that image is not the file itself. It reads only headers.
func (h *Handle) FindEmbedded(offset, size uint64) (ref Ref, ok bool) {
	if h.store == nil || h.IsImage() || h.ref.ImageAt != 0 || h.isRefused {
		return Ref{}, false
	}
	for _, candidate := range h.store.candidatesFor(h.ref) {
		f, id, err := openWithID(candidate)
		if err != nil {
			continue
		}
		if offset < uint64(id.size) {
			ref, ok = findEmbedded(f, h.ref, offset, size)
		}
		_ = f.Close() // it was only read
		break
	}
	return ref, ok
}

func findEmbedded(f *os.File, ref Ref, offset, size uint64) (Ref, bool) {
	outer := headersAt(f, 0)
	if outer != nil && outer.loadsPartOf(offset, size, 0) {
		return Ref{}, false
	}
	for at := offset &^ (imageAlignment - 1); at > 0 && offset-at <= maxImageLead; at -= imageAlignment {
		inner := headersAt(f, int64(at))
		if inner == nil || !inner.loadsPartOf(offset-at, size, elf.PF_X) {
			continue
		}
		// A capture has the build ID of the file's first page, if any, and a snapshot
		// that of the image. Any other stays, and so the image is refused.
		if outer != nil && ref.BuildID != "" && BuildIDMatches(outer.BuildID, ref.BuildID) {
			ref.BuildID = inner.BuildID
		}
		ref.ImageAt = int64(at)
		return ref, true
	}
	return Ref{}, false
}

// headersAt parses the page at an offset as the first of an ELF image, or returns nil.
func headersAt(f *os.File, offset int64) *ELF {
	var magic [len(elf.ELFMAG)]byte
	if _, err := f.ReadAt(magic[:], offset); err != nil || string(magic[:]) != elf.ELFMAG {
		return nil
	}
	page := make([]byte, imageAlignment)
	n, _ := f.ReadAt(page, offset) // a tiny image ends within it
	headers, _ := Parse(f.Name(), page[:n])
	return headers
}

// loadsPartOf reports whether a segment with those flags has any of the size bytes at offset.
func (f *ELF) loadsPartOf(offset, size uint64, flags elf.ProgFlag) bool {
	return slices.ContainsFunc(f.Segments, func(p elf.ProgHeader) bool {
		overlaps := inRange(offset, p.Off, p.Filesz) || inRange(p.Off, offset, size)
		return p.Type == elf.PT_LOAD && p.Flags&flags == flags && overlaps
	})
}

package objfile

import (
	"errors"
	"hash/crc32"
	"math"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// A checksum stands at the end of its stream, and damage anywhere may decode without
// an error. So no byte of a section is given out before all of it has been verified,
// unless there is a cheaper proof or no checksum.

// ErrDamaged reports a compressed section that does not decode, or fails its checksum.
var ErrDamaged = errors.New("the file is damaged")

// maxAlwaysVerified is the size up to which stopping early would save too little.
const maxAlwaysVerified = 128 << 10

// mayStopEarly reports whether a part of d can be trusted without the rest.
func (f *ELF) mayStopEarly(d *decompression) bool {
	return d.size > maxAlwaysVerified && (!d.hasChecksum || f.matchesLink())
}

// A linkProof is the CRC that a .gnu_debuglink gives for a whole debug file. Checking
// it is some twenty times quicker than inflating the file.
type linkProof struct {
	crc uint32

	mu               sync.Mutex
	checked, matches bool
}

// matchesLink reports whether f is, to the bit, the file that its module was linked to.
func (f *ELF) matchesLink() bool {
	p := f.proof
	if p == nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.checked {
		p.matches = crc32.ChecksumIEEE(f.data) == p.crc
		p.checked = true
	}
	return p.matches
}

// zstdHasChecksum goes by the first frame. One that cannot be read counts as having one.
func zstdHasChecksum(compressed []byte) bool {
	var header zstd.Header
	return header.Decode(compressed) != nil || header.HasCheckSum || header.Skippable
}

// minDecompressedBeside is the size of .debug_info that makes a goroutine worth while.
const minDecompressedBeside = 1 << 20

// decompressBeside starts on the other sections that a lookup in .debug_info needs,
// so that verifying them adds nothing to its wait. Call wait before the file is unpinned.
func (f *ELF) decompressBeside() (wait func()) {
	var wg sync.WaitGroup
	wg.Go(func() {
		// Whoever reads these sections meets the same errors, and reports them.
		_ = guard(func() error {
			for _, name := range []string{".debug_abbrev", ".debug_line", ".debug_str", ".debug_rnglists", ".debug_ranges"} {
				_, _ = f.Prefix(name, 1)
			}
			return nil
		}, func() bool { return true })
	})
	return wg.Wait
}

// Verify decompresses each section in turn, keeps none, and returns the first error
// that is an ErrDamaged.
func (f *ELF) Verify() error {
	for i := range f.Sections {
		scratch := ELF{Path: f.Path, data: f.data}
		if _, err := scratch.prefix(&f.Sections[i], math.MaxUint64); errors.Is(err, ErrDamaged) {
			return err
		}
	}
	return nil
}

package perfdata

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"

	"example.com/unspool/internal/base/binread"
)

const (
	magic          = "PERFILE2"
	magicSwapped   = "2ELIFREP" // as a big-endian machine writes it
	pipeHeaderSize = 16         // struct perf_pipe_file_header
	fileHeaderSize = 104        // struct perf_file_header
	sectionSize    = 16         // struct perf_file_section
)

var errHeaderCut = errors.New("perf.data is cut off in its header")

// Is reports whether a file that starts with prefix is a recording.
func Is(prefix []byte) bool {
	return bytes.HasPrefix(prefix, []byte(magic)) || bytes.HasPrefix(prefix, []byte(magicSwapped))
}

// IsPipe reports whether a recording that starts with the 16 bytes of prefix
// is in the pipe form. The forms differ in the size that the header gives itself.
func IsPipe(prefix []byte) bool {
	if len(prefix) < pipeHeaderSize || !bytes.HasPrefix(prefix, []byte(magic)) {
		return false
	}
	return binary.LittleEndian.Uint64(prefix[len(magic):]) == pipeHeaderSize
}

// A section is a perf_file_section.
type section struct{ offset, size uint64 }

func parseSection(r *binread.Reader) section { return section{r.U64(), r.U64()} }

// within reports whether s lies inside a file of the given size.
func (s section) within(size int64) bool {
	return s.offset <= uint64(size) && s.size <= uint64(size)-s.offset
}

// read returns the bytes of s.
func (s section) read(f File) ([]byte, error) {
	if !s.within(f.Size) {
		return nil, errHeaderCut
	}
	if s.size > maxFeatureSize {
		return nil, fmt.Errorf("a part of the header is larger than the limit of %d bytes", maxFeatureSize)
	}
	data := make([]byte, s.size)
	_, err := io.ReadFull(io.NewSectionReader(f.Data, int64(s.offset), int64(s.size)), data)
	return data, err
}

// fileHeader is a perf_file_header.
type fileHeader struct {
	attrSize    uint64
	attrs, data section
	features    [4]uint64 // a bit for each feature that the file has
}

func parseFileHeader(data []byte) (h fileHeader, err error) {
	r := binread.New(data)
	found := string(r.Bytes(uint64(len(magic))))
	if found == magicSwapped {
		return h, errors.New("recorded on a big-endian machine, which is not supported")
	}
	if found != magic {
		return h, errors.New("not a perf.data file")
	}
	r.Skip(8) // size
	h.attrSize = r.U64()
	h.attrs = parseSection(&r)
	h.data = parseSection(&r)
	r.Skip(sectionSize) // event_types
	for i := range h.features {
		h.features[i] = r.U64()
	}
	if r.Failed() {
		return h, errHeaderCut
	}
	// Each entry of the table is a perf_event_attr, and the section with its IDs.
	plausibleEntry := attrSizeVer0+sectionSize <= h.attrSize && h.attrSize <= maxAttrSize
	if !plausibleEntry || h.attrs.size < h.attrSize {
		return h, errors.New("perf.data is damaged: its header describes no events")
	}
	return h, nil
}

func (h *fileHeader) has(feature int) bool { return h.features[0]>>feature&1 != 0 }

// readFeature returns the data of a feature that the file has. A table follows
// the records, with a section for each bit that is set in features.
func (h *fileHeader) readFeature(f File, feature int) ([]byte, error) {
	earlierFeatures := h.features[0] & (1<<feature - 1)
	index := uint64(bits.OnesCount64(earlierFeatures))
	table := h.data.offset + h.data.size
	entry, err := section{table + index*sectionSize, sectionSize}.read(f)
	if err != nil {
		return nil, err
	}
	r := binread.New(entry)
	return parseSection(&r).read(f)
}

package perfdata

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"

	"example.com/unspool/internal/base/binread"
)

// Limits on what a header may hold.
const (
	maxEvents      = 1 << 16
	maxEventIDs    = 1 << 23
	maxFeatureSize = 256 << 20
	maxAttrSize    = 4096 // the kernel takes no more than a page
)

// The features that we read: HEADER_*.
const (
	featureBuildID   = 2
	featureHostname  = 3
	featureOSRelease = 4
	featureArch      = 6
	featureEventDesc = 12
	featureDirFormat = 24
)

const (
	magic          = "PERFILE2"
	magicSwapped   = "2ELIFREP"
	pipeHeaderSize = 16
	fileHeaderSize = 104
	sectionSize    = 16
	clockMonotonic = 1 // CLOCK_MONOTONIC

	eventUpdateName = 2 // PERF_EVENT_UPDATE__NAME
)

var errHeaderCut = errors.New("perf.data is cut off in its header")

// Is reports whether a file that starts with prefix is a recording.
func Is(prefix []byte) bool {
	return len(prefix) >= len(magic) && (string(prefix[:len(magic)]) == magic || string(prefix[:len(magic)]) == magicSwapped)
}

// IsPipe reports whether a recording that starts with the 16 bytes of prefix
// is in the pipe form.
func IsPipe(prefix []byte) bool {
	return len(prefix) >= pipeHeaderSize && string(prefix[:len(magic)]) == magic &&
		binary.LittleEndian.Uint64(prefix[len(magic):]) == pipeHeaderSize
}

// A Header describes a recording. What the recording does not say is zero. In
// the pipe form it is filled in as records are read.
type Header struct {
	Events    []*Event
	Hostname  string
	Release   string // as "uname -r" gives it
	Arch      string // as "uname -m" gives it
	Monotonic bool   // times are CLOCK_MONOTONIC's
	Cycles    CycleClock
	Folder    bool // the samples are in other files, beside this one

	byID     map[uint64]*Event
	buildIDs []*BuildID // not yet yielded
}

// A CycleClock converts the processor's cycle counter to the recording's times.
// The zero CycleClock is unknown.
type CycleClock struct{ shift, mult, zero uint64 }

// Time converts a reading of the counter, as perf_event_mmap_page describes.
func (c CycleClock) Time(cycles uint64) uint64 {
	return c.zero + cycles>>c.shift*c.mult + (cycles&(1<<c.shift-1))*c.mult>>c.shift
}

// A section is a perf_file_section.
type section struct{ offset, size uint64 }

func parseSection(r *binread.Reader) section { return section{r.U64(), r.U64()} }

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
	features    [4]uint64
}

func parseFileHeader(data []byte) (h fileHeader, err error) {
	r := binread.New(data)
	switch string(r.Bytes(uint64(len(magic)))) {
	case magic:
	case magicSwapped:
		return h, errors.New("recorded on a big-endian machine, which is not supported")
	default:
		return h, errors.New("not a perf.data file")
	}
	r.Skip(8) // size
	h.attrSize, h.attrs, h.data = r.U64(), parseSection(&r), parseSection(&r)
	r.Skip(sectionSize) // event_types
	for i := range h.features {
		h.features[i] = r.U64()
	}
	if r.Failed() {
		return h, errHeaderCut
	}
	if h.attrSize < attrSizeVer0+sectionSize || h.attrSize > maxAttrSize || h.attrs.size < h.attrSize {
		return h, errors.New("perf.data is damaged: its header describes no events")
	}
	return h, nil
}

func (h *fileHeader) has(feature int) bool { return h.features[0]>>feature&1 != 0 }

// readEvents reads the table of perf_file_attr.
func (h *Header) readEvents(f File, fh *fileHeader) error {
	table, err := fh.attrs.read(f)
	if err != nil {
		return err
	}
	var idBytes uint64
	for r := binread.New(table); uint64(r.Len()) >= fh.attrSize; {
		attr, where := r.Bytes(fh.attrSize-sectionSize), parseSection(&r)
		ids, err := where.read(f)
		if err != nil {
			return err
		}
		if idBytes += where.size; idBytes > uint64(f.Size) {
			return errors.New("perf.data is damaged: its events' lists of IDs overlap")
		}
		if err := h.addEvent(attr, ids); err != nil {
			return err
		}
	}
	return nil
}

func (h *Header) addEvent(attr, ids []byte) error {
	if len(h.Events) == maxEvents {
		return fmt.Errorf("more than the limit of %d events", maxEvents)
	}
	if len(h.byID)+len(ids)/8 > maxEventIDs {
		return fmt.Errorf("more than the limit of %d event IDs", maxEventIDs)
	}
	e := parseAttr(attr)
	if len(h.Events) == 0 {
		const clockIDOffset = 92
		clock := binread.At(attr, clockIDOffset)
		h.Monotonic = e.flags&flagUseClockID != 0 && clock.U32() == clockMonotonic
		h.byID = map[uint64]*Event{}
	}
	h.Events = append(h.Events, e)
	for r := binread.New(ids); r.Len() >= 8; {
		h.byID[r.U64()] = e
	}
	return nil
}

// event returns the event with an ID, or nil. The records that perf makes up
// have ID 0, and the first event's layout.
func (h *Header) event(id uint64) *Event {
	if id == 0 || len(h.Events) == 1 {
		return h.Events[0]
	}
	return h.byID[id]
}

// readFeatures reads the features that follow the records of a file. Their
// table has a section for each bit of the header's set.
func (h *Header) readFeatures(f File, fh *fileHeader) error {
	var errs error
	for _, feature := range []int{featureBuildID, featureHostname, featureOSRelease, featureArch, featureEventDesc} {
		if !fh.has(feature) {
			continue
		}
		index := uint64(bits.OnesCount64(fh.features[0] & (1<<feature - 1)))
		data, err := section{fh.data.offset + fh.data.size + index*sectionSize, sectionSize}.read(f)
		if err == nil {
			r := binread.New(data)
			data, err = parseSection(&r).read(f)
		}
		if err != nil {
			errs = err
			continue
		}
		h.parseFeature(uint64(feature), data)
	}
	return errs
}

func (h *Header) parseFeature(feature uint64, data []byte) {
	r := binread.New(data)
	switch feature {
	case featureHostname:
		h.Hostname = headerString(&r)
	case featureOSRelease:
		h.Release = headerString(&r)
	case featureArch:
		h.Arch = headerString(&r)
	case featureEventDesc:
		h.parseEventNames(&r)
	case featureBuildID:
		for r.Len() >= recordHeaderSize {
			rh := parseRecordHeader(r.Bytes(recordHeaderSize))
			body := binread.New(r.Bytes(uint64(rh.size - recordHeaderSize)))
			if id := parseBuildID(rh, &body); !body.Failed() {
				h.buildIDs = append(h.buildIDs, id)
			}
		}
	}
}

// parseEventNames decodes HEADER_EVENT_DESC.
func (h *Header) parseEventNames(r *binread.Reader) {
	n, attrSize := r.U32(), r.U32()
	for i := 0; uint32(i) < n && i < len(h.Events); i++ {
		r.Skip(uint64(attrSize))
		count, name := r.U32(), headerString(r)
		ids := array(r, uint64(count), 8)
		if r.Failed() {
			return
		}
		e := h.byID[ids.U64()]
		if e == nil {
			e = h.Events[i]
		}
		if name != "" {
			e.Name = name
		}
	}
}

// headerString decodes a perf_header_string.
func headerString(r *binread.Reader) string { return paddedString(r.Bytes(uint64(r.U32()))) }

// parseRecord takes in one of the records by which perf describes a recording.
func (h *Header) parseRecord(rh recordHeader, body []byte) error {
	r := binread.New(body)
	switch rh.kind {
	case recordHeaderAttr:
		r.Skip(4) // type
		size := uint64(r.U32())
		if size < attrSizeVer0 || size > uint64(len(body)) {
			return errors.New("perf.data is damaged: an event's description has a wrong size")
		}
		return h.addEvent(body[:size], body[size:])
	case recordHeaderFeature:
		feature := r.U64()
		h.parseFeature(feature, r.Rest())
	case recordHeaderBuildID:
		if id := parseBuildID(rh, &r); !r.Failed() {
			h.buildIDs = append(h.buildIDs, id)
		}
	case recordEventUpdate:
		if kind, e := r.U64(), h.byID[r.U64()]; kind == eventUpdateName && e != nil && r.Len() > 0 {
			e.Name = paddedString(r.Rest())
		}
	case recordTimeConv:
		h.Cycles = CycleClock{shift: r.U64(), mult: r.U64(), zero: r.U64()}
	}
	return nil
}

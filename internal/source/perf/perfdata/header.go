package perfdata

import (
	"errors"
	"fmt"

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
	featureBuildID    = 2
	featureHostname   = 3
	featureOSRelease  = 4
	featureArch       = 6
	featureEventDesc  = 12
	featureSampleTime = 21
	featureDirFormat  = 24
)

const (
	clockMonotonic  = 1 // CLOCK_MONOTONIC
	eventUpdateName = 2 // PERF_EVENT_UPDATE__NAME
)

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

	// FirstSample and LastSample are times, or zero if perf did not note them.
	FirstSample, LastSample uint64

	byID     map[uint64]*Event // an event has an ID for each CPU or thread that it counts on
	buildIDs []*BuildID        // not yet yielded
}

// A CycleClock converts the processor's cycle counter to the recording's times.
// The zero CycleClock is unknown.
type CycleClock struct{ shift, mult, zero uint64 }

// Time converts a reading of the counter, as perf_event_mmap_page describes.
func (c CycleClock) Time(cycles uint64) uint64 {
	// The two parts are multiplied apart so that neither product overflows.
	quotient := cycles >> c.shift
	remainder := cycles & (1<<c.shift - 1)
	return c.zero + quotient*c.mult + (remainder*c.mult)>>c.shift
}

// readEvents reads the table of perf_file_attr.
func (h *Header) readEvents(f File, fh *fileHeader) error {
	table, err := fh.attrs.read(f)
	if err != nil {
		return err
	}
	var idBytes uint64
	for r := binread.New(table); uint64(r.Len()) >= fh.attrSize; {
		attr := r.Bytes(fh.attrSize - sectionSize)
		idSection := parseSection(&r)
		ids, err := idSection.read(f)
		if err != nil {
			return err
		}
		// Lists that overlap would let a small file take a long time to read.
		idBytes += idSection.size
		if idBytes > uint64(f.Size) {
			return errors.New("perf.data is damaged: its events' lists of IDs overlap")
		}
		if err := h.addEvent(attr, ids); err != nil {
			return err
		}
	}
	return nil
}

// addEvent adds the event of a perf_event_attr, with its array of IDs.
func (h *Header) addEvent(attr, ids []byte) error {
	if len(h.Events) == maxEvents {
		return fmt.Errorf("more than the limit of %d events", maxEvents)
	}
	if len(h.byID)+len(ids)/wordSize > maxEventIDs {
		return fmt.Errorf("more than the limit of %d event IDs", maxEventIDs)
	}
	e := parseAttr(attr)
	if len(h.Events) == 0 {
		// The first event's clock stands for the recording's.
		clock := binread.At(attr, attrClockID)
		h.Monotonic = e.flags&flagUseClockID != 0 && clock.U32() == clockMonotonic
		h.byID = map[uint64]*Event{}
	}
	h.Events = append(h.Events, e)
	for r := binread.New(ids); r.Len() >= wordSize; {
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

// readFeatures reads the features that follow the records of a file. It reads
// all that it can, and returns the last error.
func (h *Header) readFeatures(f File, fh *fileHeader) (lastErr error) {
	for _, feature := range []int{featureBuildID, featureHostname, featureOSRelease, featureArch, featureSampleTime, featureEventDesc} {
		if !fh.has(feature) {
			continue
		}
		data, err := fh.readFeature(f, feature)
		if err != nil {
			lastErr = err
			continue
		}
		h.parseFeature(uint64(feature), data)
	}
	return lastErr
}

func (h *Header) parseFeature(feature uint64, data []byte) {
	r := binread.New(data)
	switch feature {
	case featureHostname:
		h.Hostname = readHeaderString(&r)
	case featureOSRelease:
		h.Release = readHeaderString(&r)
	case featureArch:
		h.Arch = readHeaderString(&r)
	case featureSampleTime:
		h.FirstSample = r.U64()
		h.LastSample = r.U64()
	case featureEventDesc:
		h.parseEventNames(&r)
	case featureBuildID:
		for r.Len() >= recordHeaderSize {
			rh := parseRecordHeader(r.Bytes(recordHeaderSize))
			h.addBuildID(rh, r.Bytes(uint64(rh.size-recordHeaderSize)))
		}
	}
}

// addBuildID keeps the build ID in a record, unless that is damaged.
func (h *Header) addBuildID(rh recordHeader, body []byte) {
	r := binread.New(body)
	id := parseBuildID(rh, &r)
	if !r.Failed() {
		h.buildIDs = append(h.buildIDs, id)
	}
}

// parseEventNames decodes HEADER_EVENT_DESC.
func (h *Header) parseEventNames(r *binread.Reader) {
	count := r.U32()
	attrSize := r.U32()
	for i := range min(count, uint32(len(h.Events))) {
		r.Skip(uint64(attrSize))
		idCount := r.U32()
		name := readHeaderString(r)
		ids := readArray(r, uint64(idCount), wordSize)
		if r.Failed() {
			return
		}
		// A description without a known ID is matched by its position.
		e := h.byID[ids.U64()]
		if e == nil {
			e = h.Events[i]
		}
		if name != "" {
			e.Name = name
		}
	}
}

// readHeaderString decodes a perf_header_string.
func readHeaderString(r *binread.Reader) string {
	size := r.U32()
	return paddedString(r.Bytes(uint64(size)))
}

// parseUserRecord applies one of the records by which perf describes a recording.
func (h *Header) parseUserRecord(rh recordHeader, body []byte) error {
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
		h.addBuildID(rh, body)
	case recordEventUpdate:
		kind := r.U64()
		e := h.byID[r.U64()]
		if kind == eventUpdateName && e != nil && r.Len() > 0 {
			e.Name = paddedString(r.Rest())
		}
	case recordTimeConv:
		h.Cycles = CycleClock{shift: r.U64(), mult: r.U64(), zero: r.U64()}
	}
	return nil
}

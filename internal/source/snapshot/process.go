package snapshot

import (
	"bytes"
	"errors"
	"slices"

	"example.com/unspool/internal/base/rangemap"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/snapshot/snapfile"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

// A processKey tells without encoding them that two samples share a process object.
type processKey struct {
	arch   machine.Arch
	pid    int
	space  *module.Space
	memory *machine.Bytes // the first range of the shared memory, or nil
}

// A writtenProcess is a process as the reader of the snapshot knows it.
type writtenProcess struct {
	processKey
	slot         int
	kept         bool // the reader has been told to keep it in that slot
	hasResolvers bool // some mapping may have a Resolver or a Stepper
}

// An encodedProcess is the object for a process, ready to be written.
type encodedProcess struct {
	writtenProcess
	line     []byte // empty if the reader's current process will do
	isRepeat bool   // it is whole, where version 2 would have only changes
}

// encodeProcess returns the object for the process of s.
func (w *Writer) encodeProcess(s *source.Sample) (process encodedProcess, err error) {
	key := processKey{arch: archOf(s), pid: s.PID, space: s.Thread.Space}
	if key.arch == 0 {
		return process, errors.New("writing a snapshot: the sample has neither registers nor an Arch")
	}
	var shared source.Ranges
	if copied, ok := s.Thread.Memory.(*source.CopiedMemory); ok {
		shared = copied.Process
	}
	if len(shared) > 0 {
		key.memory = &shared[0]
	}
	h := &w.history
	if key == h.current.processKey {
		return encodedProcess{writtenProcess: h.current}, nil
	}

	process.processKey = key
	process.slot = h.slotFor(key.pid)
	o := snapfile.Object{IsProcess: true, Arch: key.arch, Attributes: snapfile.Attributes{PID: key.pid}}
	base := h.relativeOf(key)
	change, hasBase := w.changeFrom(base, key)
	process.hasResolvers = base.hasResolvers || change.addsResolver
	switch {
	case hasBase && base == h.current && base.pid == key.pid && change.isEmpty():
		process.kept = base.kept
		return process, nil
	case hasBase && base.kept:
		o.BasedOn, o.Unmapped, o.Mappings = base.slot, change.unmapped, change.mapped
	default:
		process.hasResolvers = w.describeWhole(&o, key.space, shared)
		process.isRepeat = hasBase
	}
	if h.needsSlots {
		o.KeepAs, process.kept = process.slot, true
	}
	process.line, err = snapfile.Append(nil, &o)
	if !process.kept && bytes.Equal(process.line, h.line) { // two keys may give the same object
		process.line = nil
	}
	return process, err
}

// describeWhole gives a process object all its mappings and memory, with the images
// that have no file to name. It reports whether any mapping has a Resolver or a Stepper.
func (w *Writer) describeWhole(o *snapfile.Object, space *module.Space, shared source.Ranges) (hasResolvers bool) {
	o.Memory = slices.Clone(shared)
	for m := range space.All() {
		saved, image := w.savedMapping(m)
		o.Mappings = append(o.Mappings, saved)
		if image != nil && m.Offset <= m.Start {
			base := m.Start - m.Offset
			size := min(m.End-base, uint64(len(image)))
			o.Memory = append(o.Memory, machine.Bytes{Addr: base, Data: image[:size]})
		}
		hasResolvers = hasResolvers || m.Resolver != nil || m.Stepper != nil
	}
	o.Memory = source.SortRanges(o.Memory)
	return hasResolvers
}

// savedMapping returns what a snapshot says of m, and its image if it has one.
func (w *Writer) savedMapping(m module.Mapping) (saved snapfile.Mapping, image []byte) {
	file := w.files.of(m)
	saved = snapfile.Mapping{Start: m.Start, End: m.End, Offset: source.OffsetInFile(m), Executable: true, Path: file.path, BuildID: file.buildID}
	saved.ByAddress = file.byAddress
	if m.Name != source.TrimDeleted(file.path) {
		saved.OriginalPath = m.Name
	}
	return saved, file.image
}

// A change is how the mappings of one process object differ from another's.
type change struct {
	unmapped     []snapfile.Span
	mapped       []snapfile.Mapping
	addsResolver bool
}

func (c change) isEmpty() bool { return len(c.unmapped) == 0 && len(c.mapped) == 0 }

// changeFrom returns what turns base into the process with a key. It reports whether
// that is possible, which takes the same memory, and so the same images.
func (w *Writer) changeFrom(base writtenProcess, key processKey) (c change, ok bool) {
	if base.arch != key.arch || base.memory != key.memory {
		return change{}, false
	}
	removed, added := rangemap.Diff(bridge.RangesOf(base.space), bridge.RangesOf(key.space))

	// Code is often mapped anew in the same words, which is no change to a snapshot.
	unchanged := map[uint64]bool{}
	for _, e := range added {
		m, _ := key.space.Find(e.Start)
		old, _ := base.space.Find(e.Start)
		saved, image := w.savedMapping(m)
		oldSaved, oldImage := w.savedMapping(old)
		c.addsResolver = c.addsResolver || m.Resolver != nil || m.Stepper != nil
		switch {
		case saved == oldSaved && bytes.Equal(image, oldImage):
			unchanged[m.Start] = true
		case image != nil:
			return change{}, false
		default:
			c.mapped = append(c.mapped, saved)
		}
	}
	for _, e := range removed {
		if unchanged[e.Start] {
			continue
		}
		old, _ := base.space.Find(e.Start)
		if w.files.of(old).image != nil {
			return change{}, false
		}
		c.unmapped = append(c.unmapped, snapfile.Span{Start: e.Start, End: e.End})
	}
	return c, true
}

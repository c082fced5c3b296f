package snapshot

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/snapshot/snapfile"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// A Writer is the inside of capture.Writer, which says what a snapshot keeps.
// It is ready to use once Out is set.
type Writer struct {
	Out io.Writer

	outErr   error  // the first error of Out, after which nothing more is written
	buf      []byte // reused for each call of Out.Write
	follower source.Follower
	files    savedFiles
	process  encodedProcess // the last one that was written
}

// An encodedProcess is the object for a process, ready to be written.
type encodedProcess struct {
	key          processKey
	line         []byte
	hasResolvers bool // some mapping has a Resolver
}

// A processKey tells without encoding them that two samples share a process object.
type processKey struct {
	arch   machine.Arch
	pid    int
	space  *module.Space
	memory *machine.Bytes // the first range of the shared memory, or nil
}

// Write writes s, after an object for its process if that has changed.
func (w *Writer) Write(s *source.Sample) error {
	if w.outErr != nil {
		return w.outErr
	}
	process, err := w.encodeProcess(s)
	if err != nil {
		return err
	}
	w.buf = w.buf[:0]
	if !bytes.Equal(process.line, w.process.line) { // two keys may give the same object
		w.buf = append(w.buf, process.line...)
	}
	w.buf, err = snapfile.Append(w.buf, w.sampleObject(s, process.hasResolvers))
	if err != nil {
		return err
	}
	w.process = process
	_, w.outErr = w.Out.Write(w.buf)
	return w.outErr
}

// archOf asks the sample's registers, then the sample, then its files. It returns
// zero if none of them knows.
func archOf(s *source.Sample) machine.Arch {
	if arch := s.Thread.Regs.Arch(); arch != 0 {
		return arch
	}
	if s.Arch != 0 {
		return s.Arch
	}
	for m := range s.Thread.Space.All() {
		if m.Module == nil {
			continue
		}
		if info, err := m.Module.Info(); err == nil {
			return info.Arch
		}
	}
	return 0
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
	if key == w.process.key {
		return w.process, nil
	}

	process.key = key
	o := snapfile.Object{
		IsProcess:  true,
		Arch:       key.arch,
		Attributes: snapfile.Attributes{PID: key.pid},
		Memory:     slices.Clone(shared),
	}
	for m := range key.space.All() {
		w.addMapping(&o, m)
		if m.Resolver != nil {
			process.hasResolvers = true
		}
	}
	o.Memory = source.SortRanges(o.Memory)
	process.line, err = snapfile.Append(nil, &o)
	return process, err
}

// addMapping adds m to a process object, with its image if it has no file to name.
func (w *Writer) addMapping(process *snapfile.Object, m module.Mapping) {
	file := w.files.of(m)
	saved := snapfile.Mapping{Start: m.Start, End: m.End, Offset: m.Offset, Executable: true, Path: file.path, BuildID: file.buildID}
	if m.Name != source.TrimDeleted(file.path) {
		saved.OriginalPath = m.Name
	}
	process.Mappings = append(process.Mappings, saved)

	if file.image != nil && m.Offset <= m.Start {
		base := m.Start - m.Offset
		size := min(m.End-base, uint64(len(file.image)))
		process.Memory = append(process.Memory, machine.Bytes{Addr: base, Data: file.image[:size]})
	}
}

func (w *Writer) sampleObject(s *source.Sample, saveSymbols bool) *snapfile.Object {
	t := &s.Thread
	o := &snapfile.Object{
		Attributes: snapfile.Attributes{
			TID:      s.TID,
			Name:     s.Name,
			Signal:   s.Signal,
			Time:     int64(s.Time),
			Event:    s.Event,
			Weight:   s.Weight,
			PACMask:  t.PACMask,
			Executed: t.Executed,
		},
		Regs:   t.Regs,
		Memory: slices.Clone(s.Ranges),
	}
	for _, f := range t.Recorded {
		o.Recorded = append(o.Recorded, snapfile.Address{PC: f.PC, Exact: f.Exact})
	}

	var frames []unwind.Frame
	copied, isCopied := t.Memory.(*source.CopiedMemory)
	switch {
	case isCopied && s.Ranges == nil:
		// The caller has made this Sample from the Thread of another.
		o.Memory = slices.Clone(copied.Sample)
	case !isCopied && t.Memory != nil:
		// The memory may be a whole core, so keep only what unwinding reads.
		var pages []machine.Bytes
		frames, pages = w.follower.Follow(*t)
		o.Memory = append(o.Memory, pages...)
	}
	if saveSymbols {
		if frames == nil {
			frames, _ = w.follower.Unwind(t)
		}
		o.Symbols = symbolsToSave(t.Space, frames)
	}
	processHasStack := isCopied && isSameSlice(copied.Process.At(t.Stack.Addr), t.Stack.Data)
	if !processHasStack {
		o.Memory = append(source.Without(o.Memory, t.Stack), t.Stack)
	}
	o.Memory = source.SortRanges(o.Memory)
	return o
}

func isSameSlice(a, b []byte) bool { return len(a) == len(b) && len(a) > 0 && &a[0] == &b[0] }

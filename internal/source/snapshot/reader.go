// Package snapshot reads and writes snapshots, unspool's own text format.
//
// A snapshot is a sequence of JSON objects. One for a process gives its mappings
// and the memory that its samples share; each that follows is a sample of it.
// docs/formats.md defines them, and package snapfile encodes and decodes them. This
// package turns objects into samples (reader.go) and back (writer.go).
package snapshot

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/procmaps"
	"example.com/unspool/internal/source/snapshot/snapfile"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// maxImageShare is how many times its own memory the images of one object may
// come to. Each mapping has a copy, and any number can point at the same bytes.
const maxImageShare = 16

// A reader turns the objects of a snapshot into samples.
type reader struct {
	in        *source.Input
	decoder   *snapfile.Decoder
	sawSample bool

	space    *module.Space       // the current process's
	memory   source.CopiedMemory // the current process's and sample's
	recorded []unwind.Frame      // reused for each sample

	imageBudget int // the bytes that images may still take from the current object

	kept map[int]keptProcess // by slot
}

// A keptProcess is one that later ones may be based on.
type keptProcess struct {
	space  *module.Space
	memory source.Ranges
}

// Recognize reports whether an input that starts with head may be a snapshot.
// White space alone may be, for the first brace can come after it.
func Recognize(head []byte) bool {
	if len(head) == 0 {
		return false
	}
	text := bytes.TrimPrefix(head, []byte("\ufeff"))
	text = bytes.TrimLeft(text, " \t\r\n")
	if len(text) == 0 {
		return true
	}
	isUTF16 := bytes.HasPrefix(text, []byte("{\x00"))
	return text[0] == '{' && !isUTF16
}

// Open returns the Source for an input that Recognize has accepted.
func Open(in *source.Input) (source.Source, error) {
	r := &reader{in: in, decoder: snapfile.NewDecoder(in.Stream), kept: map[int]keptProcess{}}
	process, err := r.decoder.Next() // any other first object is an error
	switch {
	case err == io.EOF: //nolint:errorlint // a wrapped one is a failure
		return nil, source.ErrEmpty
	case errors.Is(err, snapfile.ErrNoProcess):
		return nil, fmt.Errorf("%w: %w", source.ErrFormat, err)
	case err != nil:
		return nil, err
	}
	if in.HasExecutable() {
		guessMainProgram(in, process)
	}
	r.startProcess(process)
	return r, nil
}

func (r *reader) Close() error { return nil }

func (r *reader) Next(s *source.Sample) error {
	for {
		o, err := r.decoder.Next()
		if err != nil {
			if !r.sawSample && errors.Is(err, io.EOF) {
				r.in.Warnf("the snapshot has no samples")
			}
			return err
		}
		if o.IsProcess {
			r.startProcess(o)
			continue
		}
		r.sawSample = true
		r.fill(s, o)
		return nil
	}
}

func (r *reader) startProcess(o *snapfile.Object) {
	base := r.kept[o.BasedOn]
	if o.BasedOn == 0 {
		r.memory.Process = source.SortRanges(slices.Clone(o.Memory))
		r.imageBudget = maxImageShare * r.memory.Process.Size()
	} else {
		r.memory.Process = base.memory
		r.imageBudget = -1 // or each short line could cost as much as all that memory
	}
	space := base.space
	for _, gone := range o.Unmapped {
		space = space.Unmap(gone.Start, gone.End)
	}
	mappings := make([]module.Mapping, 0, len(o.Mappings))
	for _, m := range o.Mappings {
		if m.Executable {
			mappings = append(mappings, r.mapping(m))
		}
	}
	r.space = space.Map(mappings...)
	if o.KeepAs != 0 {
		r.kept[o.KeepAs] = keptProcess{space: r.space, memory: r.memory.Process}
	}
}

// recordedName returns what the process itself called a mapping.
func recordedName(m snapfile.Mapping) string { return cmp.Or(m.OriginalPath, m.Path) }

// mapping finds a mapping's module by its path, or else in the process's memory,
// or else by its build ID alone.
func (r *reader) mapping(saved snapfile.Mapping) module.Mapping {
	m := module.Mapping{Start: saved.Start, End: saved.End, Offset: saved.Offset, Name: source.TrimDeleted(recordedName(saved))}
	if procmaps.IsFile(saved.Path) {
		m.Module = r.in.Module(r.ref(saved))
		return r.in.WithEmbeddedImage(m)
	}
	m.Module = r.imageIn(r.memory.Process, m)
	if m.Module == nil && saved.BuildID != "" {
		m.Module = r.in.Module(r.in.Ref("", module.BuildID(saved.BuildID)))
	}
	return m
}

// ref prefers the path at which the writer found the file, except under a root,
// which is laid out as the process saw it.
func (r *reader) ref(m snapfile.Mapping) objfile.Ref {
	ref := r.in.Ref(recordedName(m), module.BuildID(m.BuildID))
	ref.ByAddress = m.ByAddress
	if m.OriginalPath == "" {
		return ref
	}
	writersPath := r.in.Locate(m.Path)
	if ref.Root != "" {
		ref.Fallbacks = []string{writersPath}
	} else {
		ref.Fallbacks = []string{ref.Path}
		ref.Path = writersPath
	}
	return ref
}

// imageIn returns the ELF image, such as a vDSO, that memory holds for m, or nil.
func (r *reader) imageIn(memory source.Ranges, m module.Mapping) *module.Module {
	if m.Offset > m.Start || r.imageBudget < 0 {
		return nil
	}
	base := m.Start - m.Offset
	data := memory.At(base)
	data = data[:min(uint64(len(data)), m.End-base)]
	image := r.in.Image(m.Name, data)
	if image == nil {
		return nil
	}
	r.imageBudget -= len(data)
	if r.imageBudget < 0 {
		r.in.Warnf("the ELF images in memory pass the limit of %d times its size: the rest are not used", maxImageShare)
	}
	return image
}

// fill overwrites s with a sample object, whose memory it borrows.
func (r *reader) fill(s *source.Sample, o *snapfile.Object) {
	*s = source.Sample{
		Thread: unwind.Thread{Regs: o.Regs, PACMask: o.PACMask, Executed: o.Executed, InCall: o.InCall},
		Arch:   o.Arch,
		PID:    o.PID,
		TID:    o.TID,
		Name:   o.Name,
		Signal: o.Signal,
		Time:   time.Duration(o.Time),
		Event:  o.Event,
		Weight: o.Weight,

		Interpreted: o.Interpreted,
		Goroutine:   o.Goroutine,

		Fault:    o.Cause.Fault,
		Message:  o.Cause.Message,
		Command:  o.Cause.Command,
		WaitsFor: o.Cause.WaitsFor,
	}
	t := &s.Thread

	r.recorded = r.recorded[:0]
	for _, a := range o.Recorded {
		r.recorded = append(r.recorded, unwind.Frame{PC: a.PC, Method: unwind.Recorded, Exact: a.Exact})
	}
	if len(r.recorded) > 0 {
		t.Recorded = r.recorded
	}

	own := source.SortRanges(o.Memory)
	hasRegs := o.Regs.Arch() != 0
	if hasRegs {
		t.Stack, own = r.takeStack(own, o.Regs.SP())
	}
	r.memory.Sample = own
	if len(own) > 0 {
		s.Ranges = own
	}
	if len(own) > 0 || len(r.memory.Process) > 0 {
		t.Memory = &r.memory
	}
	t.Space = withSteps(withSymbols(r.spaceWithOwnCode(own), o.Symbols), o.Steps)
}

// takeStack finds the stack among the sample's own ranges, or else the process's.
// It also returns the own ranges that are left.
func (r *reader) takeStack(own source.Ranges, sp uint64) (stack machine.Bytes, rest source.Ranges) {
	if i := own.StackIndex(sp); i >= 0 {
		stack = own[i]
		return stack, slices.Delete(own, i, i+1)
	}
	if i := r.memory.Process.StackIndex(sp); i >= 0 {
		return r.memory.Process[i], own
	}
	return machine.Bytes{Addr: sp}, own
}

// spaceWithOwnCode maps anew the code that one sample brings the bytes of, so that
// nothing learned from another sample's bytes at that address is applied to it.
func (r *reader) spaceWithOwnCode(own source.Ranges) *module.Space {
	r.imageBudget = maxImageShare * own.Size()
	space := r.space
	code := bridge.RangesOf(space)
	for _, piece := range own {
		// Visit the mappings that overlap the piece, from the highest down.
		for e := code.Below(source.EndOf(piece)); e != nil && e.End > piece.Addr; e = code.Below(e.Start) {
			m, _ := space.Find(e.Start)
			if source.HasFile(m) {
				continue
			}
			if m.Module == nil {
				m.Module = r.imageIn(own, m)
			}
			space = space.Map(m)
		}
	}
	return space
}

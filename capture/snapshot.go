package capture

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/source/procmaps"
	"example.com/unspool/internal/source/snapshot/snapfile"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/sourceline"
	"example.com/unspool/unwind"
)

// A snapshotSource turns the objects of a snapshot into samples.
type snapshotSource struct {
	in      *input
	decoder *snapfile.Decoder
	samples int

	space    *module.Space
	memory   copiedMemory
	recorded []unwind.Frame

	imageRoom int // the bytes that images may still take from the current object
}

// maxImageShare is how many times its own memory the images of one object may
// come to. Each mapping has a copy, and any number can point at the same bytes.
const maxImageShare = 16

func openSnapshot(in *input) (source, error) {
	s := &snapshotSource{in: in, decoder: snapfile.NewDecoder(in.stream)}
	first, err := s.decoder.Next() // a process, or an error
	if err == io.EOF {             //nolint:errorlint // a wrapped one is a failure
		return nil, foreign(nil)
	} else if errors.Is(err, snapfile.ErrNoProcess) {
		return nil, fmt.Errorf("%w: %w", ErrFormat, err)
	} else if err != nil {
		return nil, err
	}
	if in.exe.path != "" {
		s.findMainProgram(first)
	}
	s.startProcess(first)
	return s, nil
}

func (s *snapshotSource) close() error { return nil }

func (s *snapshotSource) next(sample *Sample) error {
	for {
		o, err := s.decoder.Next()
		switch {
		case err != nil:
			if s.samples == 0 && errors.Is(err, io.EOF) {
				s.in.warnf("the snapshot has no samples")
			}
			return err
		case o.IsProcess:
			s.startProcess(o)
		default:
			s.samples++
			s.fill(sample, o)
			return nil
		}
	}
}

// findMainProgram decides what Options.Executable stands for when neither its
// build ID nor its name is in the snapshot: the first file that is not a
// library, unless the snapshot turns out to hold other programs too.
func (s *snapshotSource) findMainProgram(first *snapfile.Object) {
	main, matched := s.mainProgram(first)
	if matched {
		return
	}
	if s.in.file != nil { // a stream cannot be looked ahead in
		ahead := snapfile.NewDecoder(io.NewSectionReader(s.in.file, 0, s.in.size))
		for o, err := ahead.Next(); err == nil; o, err = ahead.Next() {
			if other, matched := s.mainProgram(o); matched || other != "" && other != main {
				return
			}
		}
	}
	s.in.exe.recorded = main
}

func (s *snapshotSource) mainProgram(o *snapfile.Object) (main string, matched bool) {
	for _, m := range o.Mappings {
		name := cmp.Or(m.OriginalPath, m.Path)
		if !m.Executable || !procmaps.IsFile(m.Path) {
			continue
		}
		if s.in.exe.matches(name, module.BuildID(m.BuildID)) {
			return name, true
		}
		base := path.Base(strings.TrimSuffix(name, deletedSuffix))
		if main == "" && !strings.HasSuffix(base, ".so") && !strings.Contains(base, ".so.") {
			main = name
		}
	}
	return main, false
}

func (s *snapshotSource) startProcess(o *snapfile.Object) {
	s.memory.process = sortRanges(slices.Clone(o.Memory))
	s.imageRoom = maxImageShare * s.memory.process.size()
	mappings := make([]module.Mapping, 0, len(o.Mappings))
	for _, m := range o.Mappings {
		if m.Executable {
			mappings = append(mappings, s.mapping(m))
		}
	}
	s.space = new(module.Space).Map(mappings...)
}

func (s *snapshotSource) mapping(m snapfile.Mapping) module.Mapping {
	name := cmp.Or(m.OriginalPath, m.Path)
	out := module.Mapping{Start: m.Start, End: m.End, Offset: m.Offset, Name: strings.TrimSuffix(name, deletedSuffix)}
	if procmaps.IsFile(m.Path) {
		out.Module = s.in.module(s.ref(m))
	} else if out.Module = s.imageIn(s.memory.process, out); out.Module == nil && m.BuildID != "" {
		out.Module = s.in.module(s.in.ref("", module.BuildID(m.BuildID)))
	}
	return out
}

// ref prefers the path at which the writer found the file, except under a root,
// which is laid out as the process saw it.
func (s *snapshotSource) ref(m snapfile.Mapping) objfile.Ref {
	id := module.BuildID(m.BuildID)
	if m.OriginalPath == "" {
		return s.in.ref(m.Path, id)
	}
	ref, other := s.in.ref(m.OriginalPath, id), s.in.locate(m.Path)
	if ref.Root == "" {
		ref.Path, other = other, ref.Path
	}
	ref.Fallbacks = []string{other}
	return ref
}

// imageIn returns the ELF image, such as a vDSO, that memory holds for m, or nil.
func (s *snapshotSource) imageIn(memory ranges, m module.Mapping) *module.Module {
	if m.Offset > m.Start || s.imageRoom < 0 {
		return nil
	}
	data := memory.at(m.Start - m.Offset)
	data = data[:min(uint64(len(data)), m.End-m.Start+m.Offset)]
	image := s.in.image(m.Name, data)
	if image != nil {
		if s.imageRoom -= len(data); s.imageRoom < 0 {
			s.in.warnf("the ELF images in memory pass the limit of %d times its size: the rest are not used", maxImageShare)
		}
	}
	return image
}

func (s *snapshotSource) fill(sample *Sample, o *snapfile.Object) {
	s.recorded = s.recorded[:0]
	for _, a := range o.Recorded {
		s.recorded = append(s.recorded, unwind.Frame{PC: a.PC, Method: unwind.Recorded, Exact: a.Exact})
	}
	*sample = Sample{
		Thread: unwind.Thread{Regs: o.Regs, PACMask: o.PACMask},
		Arch:   o.Arch, PID: o.PID, TID: o.TID, Name: o.Name, Signal: o.Signal,
		Time: time.Duration(o.Time), Event: o.Event, Weight: o.Weight,
	}
	t := &sample.Thread
	if len(s.recorded) > 0 {
		t.Recorded = s.recorded
	}
	own := sortRanges(o.Memory)
	if o.Regs.Arch() != 0 {
		t.Stack, own = s.takeStack(own, o.Regs.SP())
	}
	if s.memory.sample = own; len(own) > 0 {
		sample.Ranges = own
	}
	if len(own) > 0 || len(s.memory.process) > 0 {
		t.Memory = &s.memory
	}
	t.Space = withSymbols(s.withOwnCode(own), o.Symbols)
}

// takeStack finds the stack among the sample's ranges, or else the process's.
func (s *snapshotSource) takeStack(own ranges, sp uint64) (stack machine.Bytes, rest ranges) {
	if i := own.stack(sp); i >= 0 {
		stack = own[i]
		return stack, slices.Delete(own, i, i+1)
	}
	if i := s.memory.process.stack(sp); i >= 0 {
		return s.memory.process[i], own
	}
	return machine.Bytes{Addr: sp}, own
}

// withOwnCode maps anew the code that one sample brings the bytes of, so that
// nothing learned from another sample's bytes at that address is applied to it.
func (s *snapshotSource) withOwnCode(own ranges) *module.Space {
	space := s.space
	s.imageRoom = maxImageShare * own.size()
	code := bridge.RangesOf(space)
	for _, r := range own {
		for e := code.Below(end(r)); e != nil && e.End > r.Addr; e = code.Below(e.Start) {
			if m, _ := space.Find(e.Start); m.Module == nil {
				m.Module = s.imageIn(own, m)
				space = space.Map(m)
			} else if !hasFile(m) {
				space = space.Map(m)
			}
		}
	}
	return space
}

// savedSymbols are the names that a snapshot keeps for code that has no file.
type savedSymbols map[uint64][]sourceline.Location

func (s savedSymbols) Resolve(dst []sourceline.Location, addr uint64) ([]sourceline.Location, error) {
	return append(dst, s[addr]...), nil
}

func withSymbols(space *module.Space, symbols []snapfile.Symbol) *module.Space {
	if len(symbols) == 0 {
		return space
	}
	saved := savedSymbols{}
	for _, s := range symbols {
		saved[s.Addr] = append(saved[s.Addr], s.Location)
		m, ok := space.Find(s.Addr)
		if !ok {
			m = module.Mapping{Start: s.Addr, End: s.Addr + 1}
		}
		if m.Resolver == nil {
			m.Resolver = saved
			space = space.Map(m)
		}
	}
	return space
}

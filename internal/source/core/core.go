// Package core reads the threads of an ELF core.
//
// Package corefile decodes the file. This package copies each thread's stack and
// works out where the program's files were mapped, in one of two ways: from the
// NT_FILE note that the kernel and gdb write (filenote.go), or, for a core that has
// none, from the dynamic loader's list of libraries (linkmap.go).
package core

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"

	"example.com/unspool/cause"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/core/corefile"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// A reader yields the threads of a core.
type reader struct {
	in    *source.Input
	core  *corefile.File
	space *module.Space
	next  int    // the index of the next thread
	stack []byte // reused for each thread

	memory *mappedCore
	waits  map[int]*cause.Wait // by thread

	// mainStackBudget is how much more may be copied of the main stack. A real core
	// has one thread there, but a damaged one could have any number.
	mainStackBudget uint64

	fromRuntimes []source.Sample // all threads, if runtimes have added to them
}

// Open returns the Source for an input that is an ELF file.
func Open(in *source.Input) (source.Source, error) {
	core, err := corefile.Read(in.Spool())
	if errors.Is(err, corefile.ErrNotCore) {
		return nil, fmt.Errorf("%w, %w", err, source.ErrFormat)
	}
	if err != nil {
		return nil, err
	}
	for _, problem := range core.Problems {
		in.Warn(problem)
	}
	r := &reader{in: in, core: core, space: withGeneratedCode(in, core, spaceOf(in, core)), mainStackBudget: 2 * source.MainStackBytes}
	r.memory = newMappedCore(core)
	r.waits = waitsOf(core, r.space)
	return r.withRuntimes(), nil
}

// spaceOf returns the executable mappings of a core: first every executable
// segment as anonymous code, and over those the files that can be placed.
func spaceOf(in *source.Input, core *corefile.File) *module.Space {
	var mappings []module.Mapping
	for _, s := range core.Segments {
		if s.Flags&elf.PF_X != 0 {
			mappings = append(mappings, module.Mapping{Start: s.Start, End: s.End})
		}
	}
	if len(core.Files) > 0 {
		mappings = append(mappings, mappingsFromFileNote(in, core)...)
	} else {
		mappings = append(mappings, mappingsFromLinkMap(in, core)...)
	}
	if s, ok := core.Segment(core.Aux.VDSO); ok && core.Aux.VDSO != 0 {
		mappings = append(mappings, in.VDSO(core, core.Aux.VDSO, s.End))
	}
	return new(module.Space).Map(mappings...)
}

func (r *reader) Close() error { return nil }

func (r *reader) Next(s *source.Sample) error {
	if r.next == len(r.core.Threads) {
		return io.EOF
	}
	if r.fromRuntimes != nil {
		*s = r.fromRuntimes[r.next]
	} else {
		*s = r.sampleWithoutStack(r.next)
	}
	s.Thread.Stack = r.copyStack(s.Thread.Regs.SP())
	if r.next == 0 {
		s.Command = commandOf(r.core)
	}
	r.next++
	// A core is not read in order, so each thread counts for an equal share of it.
	share := r.in.Total / int64(len(r.core.Threads))
	r.in.Done.Store(max(r.in.Done.Load(), share*int64(r.next)))
	return nil
}

// sampleWithoutStack returns the sample of the i'th thread.
func (r *reader) sampleWithoutStack(i int) source.Sample {
	t := &r.core.Threads[i]
	return source.Sample{
		Thread: unwind.Thread{
			Regs:    t.Regs,
			Space:   r.space,
			Memory:  r.memory,
			PACMask: t.PACMask,
		},
		Arch:   r.core.Arch,
		PID:    r.core.PID,
		TID:    t.TID,
		Name:   r.core.Name,
		Signal: t.Signal,

		Fault:    lastFault(t),
		WaitsFor: r.waits[t.TID],
	}
}

func (r *reader) copyStack(sp uint64) machine.Bytes {
	segment, ok := r.stackSegment(sp)
	if !ok {
		return machine.Bytes{}
	}
	limit := uint64(source.OtherStackBytes)
	if r.isMainStack(segment) {
		limit = max(limit, min(source.MainStackBytes, r.mainStackBudget))
	}
	stack := source.CopyStack(r.stack, r.core, sp, segment.Start, segment.End, limit)
	r.stack = stack.Data
	if limit > source.OtherStackBytes {
		r.mainStackBudget -= min(r.mainStackBudget, uint64(len(stack.Data)))
	}
	return stack
}

// stackSegment returns the segment at sp or, if the thread overflowed into a
// guard page or a gap, the one above.
func (r *reader) stackSegment(sp uint64) (corefile.Segment, bool) {
	segments := r.core.From(sp)
	for _, s := range segments[:min(len(segments), source.StackCandidates)] {
		if source.TooFarAbove(s.Start, sp) {
			break
		}
		isGuard := s.Saved == 0 || s.Flags == 0
		if !isGuard {
			return s, true
		}
	}
	return corefile.Segment{}, false
}

// isMainStack knows the main thread's stack by the bytes of AT_RANDOM, which the
// kernel puts there when it starts a program.
func (r *reader) isMainStack(s corefile.Segment) bool {
	return s.Start <= r.core.Aux.Random && r.core.Aux.Random < s.End
}

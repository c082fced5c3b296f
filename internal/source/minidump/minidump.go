// Package minidump reads the threads of a minidump of a Linux program.
//
// Package dumpfile decodes the file. This package copies each thread's stack, says what
// the exception means (exception.go), and works out where the files were (space.go).
package minidump

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"

	"example.com/unspool/cause"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/minidump/dumpfile"
	"example.com/unspool/internal/source/postmortem"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// Magic is how a minidump starts.
const Magic = dumpfile.Magic

// A reader yields the threads of a minidump.
type reader struct {
	in     *source.Input
	dump   *dumpfile.File
	space  *module.Space
	memory *memory
	waits  map[int]*cause.Wait // by thread
	next   int                 // the index of the next thread
	stack  []byte              // reused for each thread

	// stackBudget is how much more may be copied of stacks. Real ones do not overlap, and
	// so fit in the file, but a damaged dump could give every thread the largest.
	stackBudget uint64
}

// Open returns the Source for an input that starts with Magic.
func Open(in *source.Input) (source.Source, error) {
	r, size, err := in.RandomAccess()
	if err != nil {
		return nil, err
	}
	dump, err := dumpfile.Read(r, size)
	if errors.Is(err, dumpfile.ErrForeign) {
		return nil, foreignError{err}
	}
	if err != nil {
		return nil, err
	}
	for _, problem := range dump.Problems {
		in.Warn(problem)
	}
	slices.SortStableFunc(dump.Threads, func(a, b dumpfile.Thread) int { return cmp.Compare(blame(&b), blame(&a)) })
	space := spaceOf(in, dump)
	return &reader{in: in, dump: dump, space: space, memory: &memory{dump}, waits: waitsOf(dump, space), stackBudget: 2 * uint64(size)}, nil
}

// waitsOf returns the waits for those mutexes that the dump holds, as one on a stack.
func waitsOf(dump *dumpfile.File, space *module.Space) map[int]*cause.Wait {
	var waits postmortem.Waits
	for i := range dump.Threads {
		waits.Add(dump.Threads[i].TID, &dump.Threads[i].Regs, dump)
	}
	return waits.Resolve(space, nil)
}

// memory is the source.MappedMemory of a minidump.
type memory struct{ *dumpfile.File }

func (m *memory) Layout() (layout source.Layout) {
	if !m.MapsAreWhole {
		return nil
	}
	for _, row := range m.Maps {
		readable, writable := strings.Contains(row.Perms, "r"), strings.Contains(row.Perms, "w")
		layout = append(layout, source.Area{Start: row.Start, End: row.End, Read: readable, Write: writable, Execute: row.Executable()})
	}
	return layout
}

// A foreignError is source.ErrFormat, in words that say where a minidump is from.
type foreignError struct{ error }

func (foreignError) Unwrap() error { return source.ErrFormat }

func (r *reader) Close() error { return nil }

func (r *reader) Next(s *source.Sample) error {
	if r.next == len(r.dump.Threads) {
		return io.EOF
	}
	t := &r.dump.Threads[r.next]
	*s = source.Sample{
		Thread: unwind.Thread{Regs: t.Regs, Space: r.space, Stack: r.copyStack(t.Regs.SP()), Memory: r.memory},
		Arch:   r.dump.Arch,
		PID:    r.dump.PID,
		TID:    t.TID,
		Name:   cmp.Or(t.Name, r.dump.Name),
		Signal: signalOf(t),
		Fault:  faultOf(t),

		WaitsFor: r.waits[t.TID],
	}
	if r.next == 0 {
		s.Command = r.dump.Command
	}
	r.next++
	// A minidump is not read in order, so each thread counts for an equal share of it.
	share := r.in.Total / int64(len(r.dump.Threads))
	r.in.Done.Store(max(r.in.Done.Load(), share*int64(r.next)))
	return nil
}

// copyStack copies from the range at sp or, if the thread overflowed, the one above.
func (r *reader) copyStack(sp uint64) machine.Bytes {
	ranges := r.dump.From(sp)
	if len(ranges) == 0 || source.TooFarAbove(ranges[0].Start, sp) {
		return machine.Bytes{}
	}
	start, end := ranges[0].Start, ranges[0].End
	limit := min(source.MainStackBytes, r.stackBudget)
	// A stack is in pieces where other ranges overlap it. Past the first piece this may
	// be the heap of a whole process, so the rest is read only when a frame needs it.
	const maxPieces = 8
	for _, next := range ranges[1:min(len(ranges), maxPieces)] {
		if next.Start == end && next.End-start <= source.OtherStackBytes {
			end = next.End
		}
	}
	stack := source.CopyStack(r.stack, r.dump, sp, start, end, limit)
	r.stack = stack.Data
	r.stackBudget -= min(r.stackBudget, uint64(len(stack.Data)))
	return stack
}

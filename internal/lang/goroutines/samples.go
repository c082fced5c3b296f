package goroutines

import (
	"cmp"
	"fmt"
	"io"

	"example.com/unspool/internal/lang"
	"example.com/unspool/internal/source"
	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

// maxCopiedBytes bounds the copies of the stacks of one live process together.
const maxCopiedBytes = 4 << 30

// samples is the Source of the goroutines that are on no thread. Those of a core
// have their stacks read one at a time, into one buffer.
type samples struct {
	process *lang.Process
	rest    []goroutine
	buffer  []byte
}

func (s *samples) add(goroutines []goroutine) {
	if s.rest == nil {
		s.rest = goroutines
		return
	}
	s.rest = append(s.rest, goroutines...)
}

func (s *samples) Close() error { return nil }

func (s *samples) Next(sample *source.Sample) error {
	if len(s.rest) == 0 {
		return io.EOF
	}
	g, p := &s.rest[0], s.process
	s.rest = s.rest[1:]
	// This is a copy, or a Stack that is kept would keep every goroutine.
	described := g.Goroutine
	*sample = source.Sample{Thread: s.threadOf(g), Arch: p.Arch, PID: p.PID, Goroutine: &described}
	t := &sample.Thread
	switch {
	case g.sp == 0:
	case !p.Live:
		t.Stack = s.readStack(s.buffer, g, source.OtherStackBytes)
		t.Memory = p.Memory
		s.buffer = t.Stack.Data
	case g.ranges != nil:
		sample.Ranges = g.ranges
		t.Memory = &source.CopiedMemory{Sample: g.ranges}
	}
	return nil
}

// threadOf returns the goroutine's registers, and the stack if that has been copied.
func (s *samples) threadOf(g *goroutine) unwind.Thread {
	t := unwind.Thread{Space: s.process.Space}
	if g.sp == 0 {
		return t
	}
	numbers := &registersOf[s.process.Arch]
	t.Regs = machine.NewRegs(s.process.Arch, g.pc, g.sp)
	t.Regs.Set(numbers.g, g.addr)
	if numbers.hasLink && g.link != 0 {
		t.Regs.Set(numbers.link, g.link)
	}
	if numbers.hasFramePointer && g.framePointer != 0 {
		t.Regs.Set(numbers.framePointer, g.framePointer)
	}
	t.InCall = !g.atEntry
	t.Stack = machine.Bytes{Addr: g.copyStart(), Data: g.stack}
	return t
}

// copyStart is a word below the stack pointer, where arm64 saves the frame pointer.
func (g *goroutine) copyStart() uint64 { return max(g.stackLo, g.sp-min(g.sp, wordSize)) }

// readStack reads at most limit bytes of the goroutine's stack. It reuses buffer.
func (s *samples) readStack(buffer []byte, g *goroutine, limit uint64) machine.Bytes {
	return source.CopyStack(buffer, s.process.Memory, g.sp, g.copyStart(), g.stackHi, limit)
}

// copyStacks copies all that the goroutines of a live process need, while it is stopped.
func (s *samples) copyStacks() {
	p := s.process
	limit := uint64(cmp.Or(max(p.StackBytes, 0), source.MainStackBytes))
	var follower source.Follower
	copied := 0
	for i := range s.rest {
		g := &s.rest[i]
		if g.sp == 0 {
			continue
		}
		if copied > maxCopiedBytes {
			p.Warn(fmt.Errorf("the goroutines' stacks pass the limit of %d GiB: those from goroutine %d on are not copied", maxCopiedBytes>>30, g.ID))
			return
		}
		g.stack = s.readStack(nil, g, limit).Data
		copied += len(g.stack)

		// Only a goroutine that C has called has frames on another stack, its thread's.
		isWhole := g.copyStart()+uint64(len(g.stack)) == g.stackHi
		if g.isLocked && isWhole {
			t := s.threadOf(g)
			t.Memory = p.Memory
			_, pages := follower.Follow(t)
			g.ranges = source.SortRanges(source.Without(pages, t.Stack))
			copied += source.Ranges(g.ranges).Size()
		}
	}
}

package goroutines

import (
	"cmp"
	"slices"
	"sort"

	"example.com/unspool/internal/lang"
	"example.com/unspool/internal/source"
	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

// visitThreads gives each thread's sample the goroutine that the thread runs, and the
// message with which it is ending the program. It returns the other goroutines.
//
// A thread runs the goroutine in whose stack it has a frame. Unlike the ID that the
// runtime keeps, that holds in a container. And a goroutine whose thread cannot be
// unwound that far, as in C code without tables, keeps its own frames.
func (h *heap) visitThreads(p *lang.Process, all []goroutine) (rest []goroutine) {
	var onThreads []*goroutine
	for i := range all {
		if all[i].hasThread {
			onThreads = append(onThreads, &all[i])
		}
	}
	sort.Slice(onThreads, func(i, j int) bool { return onThreads[i].stackHi < onThreads[j].stackHi })

	taken := map[uint64]bool{}
	var follower source.Follower
	for i := range p.Threads {
		s := &p.Threads[i]
		t := s.Thread
		t.Memory = p.Memory
		var runs *goroutine
		var panicking signalPanic
		cursor := follower.Walk(&t)
		for depth := 0; depth < maxOwnFrames && cursor.Next(); depth++ {
			if runs == nil {
				runs = ownerOf(onThreads, cursor.Frame().SP)
			}
			if depth < maxDyingFrames {
				// The outermost is the first failure, which any other has come of.
				s.Message = cmp.Or(h.messageAt(cursor), s.Message)
				s.Fault = cmp.Or(panicking.faultAt(h, cursor), s.Fault)
			} else if runs != nil || len(onThreads) == 0 {
				break
			}
		}
		if runs != nil && s.Goroutine == nil && !taken[runs.addr] {
			described := runs.Goroutine
			s.Goroutine = &described
			taken[runs.addr] = true
		}
	}
	return slices.DeleteFunc(all, func(g goroutine) bool { return taken[g.addr] })
}

const (
	// maxOwnFrames is how deep in C a thread may be, and still be paired with its goroutine.
	maxOwnFrames = 1 << 16
	// maxDyingFrames is far more than lie between a call of throw and the end of the process.
	maxDyingFrames = 100
)

// ownerOf returns the goroutine whose stack holds sp, or nil. They are in order of address.
func ownerOf(goroutines []*goroutine, sp uint64) *goroutine {
	i := sort.Search(len(goroutines), func(i int) bool { return goroutines[i].stackHi >= sp })
	if i < len(goroutines) && goroutines[i].holds(sp) {
		return goroutines[i]
	}
	return nil
}

// messageAt returns the text of the failure that the cursor's frame reports, or "".
func (h *heap) messageAt(cursor *unwind.Cursor) string {
	frame := cursor.Frame()
	switch name, _ := h.functionAt(frame.Addr()); name {
	case "runtime.fatalpanic":
		regs := cursor.Regs()
		g, _ := regs.Get(registersOf[regs.Arch()].g)
		return h.panicMessage(g, frame.SP)
	case "runtime.throw", "runtime.fatal":
		top, _ := cursor.CFA()
		return h.fatalMessage(name, frame.SP, top)
	}
	return ""
}

// registers has the DWARF numbers of the registers that a g saves.
type registers struct {
	g                        machine.Reg
	link, framePointer       machine.Reg
	hasLink, hasFramePointer bool
}

var registersOf = [...]registers{
	machine.AMD64:   {g: 14, framePointer: 6, hasFramePointer: true},
	machine.ARM64:   {g: 28, link: 30, hasLink: true, framePointer: 29, hasFramePointer: true},
	machine.RISCV64: {g: 27, link: 1, hasLink: true},
}

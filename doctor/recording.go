package doctor

import "example.com/unspool/capture"

// A practice is how stacks were taken and walked. No remedy may ask for what it has already.
type practice struct {
	sampled     bool // they are a profiler's, not those of a core or a process
	copiesStack bool // they come with a copy of the stack, and not only as a chain
	someMethods bool // the user has allowed only some methods
}

func (p *practice) add(s *capture.Sample) {
	p.sampled = p.sampled || s.Event != ""
	p.copiesStack = p.copiesStack || len(s.Thread.Stack.Data) > 0
}

// byTables returns the way to unwind by tables, as the end of a remedy. It is
// empty if that is how the stacks were unwound.
func (p practice) byTables() string {
	switch {
	case !p.copiesStack && p.someMethods:
		return ", or unwind by tables (perf record --call-graph dwarf, and the default --methods)"
	case !p.copiesStack:
		return ", or unwind by tables (perf record --call-graph dwarf)"
	case p.someMethods:
		return ", or unwind by tables (leave out --methods)"
	}
	return ""
}

// A copyEnd is why a copy of a stack is no longer.
type copyEnd uint8

const (
	copyOfUnknownKind copyEnd = iota // no profiler took it
	copyAsAsked
	copyLargest
	copyAtAbsentPage
)

// whyCopyEnds judges the copy of the current sample. A sample does not say how much was
// asked for. But the kernel copies either all of that, which seldom ends at a page, or
// up to the first page that is not in memory.
func (d *diagnosis) whyCopyEnds() copyEnd {
	const (
		pageSize    = 4096 // larger pages are multiples of it
		perfDefault = 8192
		// A whole record must fit in 64 KiB, so the largest copy is less by its other fields.
		nearlyLargest = 60 << 10
	)
	stack := d.sample.Thread.Stack
	size := len(stack.Data)
	switch {
	case d.sample.Event == "":
		return copyOfUnknownKind
	case size >= nearlyLargest:
		return copyLargest
	case size > 0 && (stack.Addr+uint64(size))%pageSize != 0:
		d.askedCopy = size
		return copyAsAsked
	case size > 0 && (size == d.askedCopy || size == perfDefault):
		return copyAsAsked
	}
	return copyAtAbsentPage
}

func (e copyEnd) explain() (detail, remedy string) {
	const (
		short     = "The copy of the stack ends before the outermost frame"
		otherWays = "take a core, use --pid, or record with perf record -g if all the code keeps frame pointers."
	)
	switch e {
	case copyAsAsked:
		return short + ".", "Take a larger stack copy: perf record --call-graph dwarf,65528 (its maximum)."
	case copyLargest:
		return short + ", and is as large as perf can take.", "For stacks this deep, " + otherWays
	case copyAtAbsentPage:
		return short + ", at a page that was not in memory: one of a large frame that was never touched, or one that was swapped out.",
			"No size of copy passes such a page. Move large buffers off the stack or initialize them; otherwise " + otherWays
	}
	return short + ".",
		"Take a larger stack copy: perf record --call-graph dwarf,65528 (its maximum), a larger --stack-bytes with --pid, ulimit -c unlimited for a core."
}

func (p practice) explainUnmapped() (detail, remedy string) {
	const (
		lacksMapping = "the capture lacks a mapping (as for a sample inside execve), or the stack is overwritten."
		lostEvents   = "a larger buffer (-m) if events were lost. "
		overflow     = "Otherwise look for a buffer overflow."
	)
	detail = "An address lies in no executable mapping: a walk by frame pointer went astray, " + lacksMapping
	switch {
	case !p.copiesStack:
		return detail, "Record with perf record --call-graph dwarf, and " + lostEvents + overflow
	case p.sampled:
		return detail, "Record with " + lostEvents + overflow
	}
	return detail, "A snapshot must list every executable mapping. " + overflow
}

func (p practice) explainOtherStack(inGo bool) (detail, remedy string) {
	detail = "The callers are on another stack, such as one that a signal interrupted, which was not captured."
	remedy = "perf copies one stack only. Take a core or use --pid"
	if inGo {
		detail = "The callers are on another stack (a goroutine's, or the one that a signal interrupted), which was not captured."
		remedy += ", or record with perf record -g, which follows Go's frame pointers across stacks"
	}
	return detail, remedy + "."
}

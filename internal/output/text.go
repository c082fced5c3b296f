package output

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"example.com/unspool/internal/base/plural"
	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/output/ansi"
	"example.com/unspool/internal/stacks"
	"example.com/unspool/unwind"
)

// NewText returns a Writer of backtraces like a debugger's.
func NewText(w io.Writer, color bool) Writer {
	return &textWriter{buffer: buffer{w: w}, Palette: ansi.Palette(color)}
}

type textWriter struct {
	buffer
	ansi.Palette
	started bool
	creator renderedPlace
	listed  listedModules
	details []stacks.Detail      // of the stack that is being written
	cache   chainCache[[][]byte] // each line's text after its address

	// These are reused from one stack to the next.
	recursion recursionFinder
	pcs       []uint64 // of each machine frame
	// numbers has the number of each machine frame's first line, and then the
	// count of lines. As in gdb, an inlined call has a number of its own.
	numbers []int
}

func (t *textWriter) Write(st *stacks.Stack) error {
	if t.started {
		t.b = append(t.b, '\n')
	}
	t.started = true
	t.details = st.Details
	t.writeModules(st)
	if st.Group != nil && st.Group.Count > 1 {
		t.writeGroupHeading(st)
	} else {
		t.writeHeading(st)
	}
	t.writeCause(st)
	t.writeFolded(st.Frames, 0)
	t.writeEnd(st.End)
	if st.Outer != nil {
		t.writeOuter(st.Outer, len(st.Frames))
	}
	t.writeCreator(st)
	t.flushIfFull()
	return t.err
}

// writeOuter writes the far end of a stack, of which lines have been numbered.
func (t *textWriter) writeOuter(outer *stacks.Outer, lines int) {
	heading := "Its outermost frames:"
	if outer.Skipped > 0 {
		heading = "Its outermost frames, after " + plural.Count(outer.Skipped, "more frame") + ":"
	}
	t.b = append(t.Paint(t.b, ansi.Faint, heading), '\n')
	t.writeFolded(outer.Frames, lines+outer.Skipped)
	t.writeEnd(outer.End)
}

// writeFolded writes frames, numbered from first, with their recursion folded.
func (t *textWriter) writeFolded(frames []stacks.Frame, first int) {
	t.pcs = t.pcs[:0]
	t.numbers = append(t.numbers[:0], first)
	lines := first
	for chain := range stacks.Chains(frames) {
		lines += len(chain)
		t.pcs = append(t.pcs, recursionKey(&chain[0]))
		t.numbers = append(t.numbers, lines)
	}
	next := 0
	for _, r := range t.recursion.find(t.pcs) {
		t.writeFrames(frames, next, r.start)
		t.writeRecursion(r)
		next = r.end
	}
	t.writeFrames(frames, next, len(t.pcs))
}

func (t *textWriter) writeHeading(st *stacks.Stack) {
	noun := "Thread"
	if st.Goroutine != nil {
		if onThread := t.writeGoroutineHeading(st); !onThread {
			return
		}
		noun = "thread"
	}
	b := t.Open(t.b, ansi.Bold)
	b = append(b, noun...)
	if st.TID != 0 {
		b = strconv.AppendInt(append(b, ' '), int64(st.TID), 10)
	}
	if st.Name != "" {
		b = append(b, ` "`...)
		b = append(b, textio.Clean(st.Name)...)
		b = append(b, '"')
	}
	b = t.Close(b)
	if st.PID != 0 && st.PID != st.TID {
		b = strconv.AppendInt(append(b, " of process "...), int64(st.PID), 10)
	}
	if st.Signal != 0 {
		b = t.Open(append(b, ", "...), ansi.Red)
		b = t.Close(appendSignalName(append(b, "signal "...), st.Signal))
	}
	if st.Event != "" {
		b = append(b, ", "...)
		b = append(b, textio.Clean(st.Event)...)
	}
	if st.Time > 0 {
		seconds, micros := st.Time/time.Second, st.Time%time.Second/time.Microsecond
		b = fmt.Appendf(b, ", at %d.%06d s", int64(seconds), int64(micros))
	}
	if st.Weight != 0 {
		b = strconv.AppendUint(append(b, ", weight "...), st.Weight, 10)
	}
	t.b = append(b, '\n')
}

// writeFrames writes the machine frames in [start, end).
func (t *textWriter) writeFrames(frames []stacks.Frame, start, end int) {
	first := t.numbers[0]
	for i := start; i < end; i++ {
		number := t.numbers[i]
		chain := stacks.InlineChain(frames[number-first : t.numbers[i+1]-first])
		b := t.b
		for k, rest := range t.cache.get(chain, t.render) {
			b = appendLineStart(b, number+k, chain[k].PC)
			b = append(b, rest...)
			if k == len(chain)-1 {
				b = t.appendRemark(b, &chain[k])
			}
			b = append(b, '\n')
			if t.details != nil {
				b = t.appendDetail(b, number+k, &chain[k])
			}
		}
		t.b = b
		t.flushIfFull()
	}
}

// appendLineStart appends what Appendf would for "#%-2d %#016x", several times as fast.
func appendLineStart(b []byte, number int, pc uint64) []byte {
	b = strconv.AppendInt(append(b, '#'), int64(number), 10)
	if number < 10 {
		b = append(b, ' ')
	}
	b = append(b, " 0x0000000000000000"...)
	for i := len(b) - 1; pc != 0; i-- {
		b[i] = "0123456789abcdef"[pc&15]
		pc >>= 4
	}
	return b
}

func (t *textWriter) render(chain stacks.InlineChain) [][]byte {
	lines := make([][]byte, len(chain))
	for i := range chain {
		var scratch [512]byte
		lines[i] = slices.Clone(t.appendPlace(scratch[:0], &chain[i]))
	}
	return lines
}

// appendPlace appends the best that is known of where f is. The module stands
// in for a missing line, and an address in it for a missing name.
func (t *textWriter) appendPlace(b []byte, f *stacks.Frame) []byte {
	inlined := f.Kind == stacks.Inlined
	b = append(b, " in "...)
	if f.Function == "" {
		b = append(b, "??"...)
	} else {
		b = t.Paint(b, ansi.Yellow, textio.Clean(f.Function))
	}
	if f.File != "" {
		b = t.Paint(append(b, " at "...), ansi.Green, textio.Clean(f.File))
		if f.Line != 0 {
			b = strconv.AppendInt(append(b, ':'), int64(f.Line), 10)
		}
	} else if f.HasOffset() && !inlined {
		b = appendHex(append(b, '+'), f.Offset)
	}
	if f.Module != "" && (f.File == "" || f.Function == "") {
		b = append(b, " ("...)
		b = append(b, textio.Clean(f.Module)...)
		if f.Function == "" && f.HasFileOffset {
			b = appendHex(append(b, '+'), f.ModuleAddr())
		}
		b = append(b, ')')
	}
	if inlined {
		b = t.Paint(b, ansi.Faint, " [inlined]")
	}
	if f.Guess {
		b = t.Paint(b, ansi.Red, " [guess]")
	}
	return b
}

// appendRemark marks a signal trampoline, and a frame that was found without a table.
func (t *textWriter) appendRemark(b []byte, f *stacks.Frame) []byte {
	switch {
	case f.Kind == stacks.Interpreted:
		return t.Paint(b, ansi.Faint, " ["+textio.Clean(f.Language)+"]")
	case f.Kind == stacks.SignalTrampoline:
		return t.Paint(b, ansi.Red, " <signal handler called>")
	case f.Kind == stacks.TailCall:
		return t.Paint(b, ansi.Faint, " [tail call]")
	case f.Method == unwind.Instructions:
		return t.Paint(b, ansi.Faint, " [by instructions]")
	case f.Method == unwind.FramePointer:
		return t.Paint(b, ansi.Faint, " [by frame pointer]")
	case f.Method == unwind.Scan:
		return t.Paint(b, ansi.Faint, " [by scan]")
	}
	return b
}

// writeRecursion writes the one line that stands for the frames of r.
func (t *textWriter) writeRecursion(r recursion) {
	first, last := t.numbers[r.start], t.numbers[r.end]-1
	line := fmt.Sprintf("    ... #%d to #%d: ", first, last)
	if r.period == 0 {
		line += plural.Count(last-first+1, "more frame") + " of recursion among the calls above"
	} else {
		cycle := fmt.Sprintf("#%d repeats", first-1)
		if from := t.numbers[r.start-r.period]; from != first-1 {
			cycle = fmt.Sprintf("#%d to #%d repeat", from, first-1)
		}
		line += cycle + " " + plural.Count((r.end-r.start)/r.period, "more time")
	}
	t.b = append(t.Paint(t.b, ansi.Faint, line), '\n')
}

// writeEnd says why the stack ended, unless it is complete.
func (t *textWriter) writeEnd(end unwind.End) {
	switch end.Reason {
	case unwind.Complete:
		return
	case unwind.ZeroLink, unwind.RecordedOnly:
		t.b = t.Paint(t.b, ansi.Faint, "Stack ends ("+end.Reason.String()+"): ")
	default:
		t.b = t.Paint(t.b, ansi.Red, "Stack ends early ("+end.Reason.String()+"): ")
	}
	t.b = append(t.b, textio.Clean(end.String())...)
	t.b = append(t.b, '\n')
}

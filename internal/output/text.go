package output

import (
	"fmt"
	"io"
	"strconv"
	"time"

	"example.com/unspool/capture"
	"example.com/unspool/internal/base/plural"
	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/stacks"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// NewText returns a Writer of backtraces like a debugger's.
func NewText(w io.Writer, colour bool) Writer {
	return &textWriter{buffer: buffer{w: w}, palette: palette(colour)}
}

type textWriter struct {
	buffer
	palette
	started   bool
	recursion recursionFinder
	numbers   []int // of each frame's first line, and then the count of lines
}

func (t *textWriter) Write(st *stacks.MachineStack) error {
	if t.started {
		t.b = append(t.b, '\n')
	}
	t.started = true
	t.heading(st.Sample)

	// As in gdb, an inlined call has a number of its own.
	t.numbers = append(t.numbers[:0], 0)
	for i, site := range st.Sites {
		t.numbers = append(t.numbers, t.numbers[i]+len(site.Locations))
	}
	next := 0
	for _, r := range t.recursion.find(st.Frames) {
		t.frames(st, next, r.start)
		t.fold(r)
		next = r.end
	}
	t.frames(st, next, len(st.Frames))
	t.ending(st.End)
	t.spill()
	return t.err
}

func (t *textWriter) heading(s *capture.Sample) {
	b := append(t.open(t.b, bold), "Thread"...)
	if s.TID != 0 {
		b = strconv.AppendInt(append(b, ' '), int64(s.TID), 10)
	}
	if s.Name != "" {
		b = append(append(append(b, ' ', '"'), textio.Clean(s.Name)...), '"')
	}
	b = t.close(b)
	if s.PID != 0 && s.PID != s.TID {
		b = strconv.AppendInt(append(b, " of process "...), int64(s.PID), 10)
	}
	if s.Signal != 0 {
		b = t.paint(append(b, ", "...), red, signalName(s.Signal))
	}
	if s.Event != "" {
		b = append(append(b, ", "...), textio.Clean(s.Event)...)
	}
	if s.Time > 0 {
		b = fmt.Appendf(b, ", at %d.%06d s", int64(s.Time/time.Second), int64(s.Time%time.Second/time.Microsecond))
	}
	if s.Weight != 0 {
		b = strconv.AppendUint(append(b, ", weight "...), s.Weight, 10)
	}
	t.b = append(b, '\n')
}

// frames prints the frames in [start, end).
func (t *textWriter) frames(st *stacks.MachineStack, start, end int) {
	for i := start; i < end; i++ {
		site := st.Sites[i]
		if site.Rendered == nil {
			for k := range site.Locations {
				site.Rendered = append(site.Rendered, t.render(site, &site.Locations[k]))
			}
		}
		b := t.b
		for k, rest := range site.Rendered {
			b = append(appendLineStart(b, t.numbers[i]+k, st.Frames[i].PC), rest...)
			if k == len(site.Rendered)-1 {
				b = t.remark(b, st, i)
			}
			b = append(b, '\n')
		}
		t.b = b
		t.spill()
	}
}

// appendLineStart appends what Appendf would for "#%-2d %#016x".
func appendLineStart(b []byte, number int, pc uint64) []byte {
	b = strconv.AppendInt(append(b, '#'), int64(number), 10)
	if number < 10 {
		b = append(b, ' ')
	}
	b = append(b, " 0x0000000000000000"...)
	for i := len(b) - 1; pc != 0; i, pc = i-1, pc>>4 {
		b[i] = "0123456789abcdef"[pc&15]
	}
	return b
}

// render returns a line's text after the address.
func (t *textWriter) render(site *stacks.Site, l *symbol.Location) []byte {
	var scratch [512]byte
	b := append(scratch[:0], " in "...)
	if l.Function == "" {
		b = append(b, "??"...)
	} else {
		b = t.paint(b, yellow, textio.Clean(l.Function))
	}
	if l.File != "" {
		b = t.paint(append(b, " at "...), green, textio.Clean(l.File))
		if l.Line != 0 {
			b = strconv.AppendInt(append(b, ':'), int64(l.Line), 10)
		}
	} else if offset, known := site.Offset(); known && !l.Inlined {
		b = appendHex(append(b, '+'), offset)
	}
	if name := moduleName(site); name != "" && (l.File == "" || l.Function == "") {
		b = append(append(b, " ("...), textio.Clean(name)...)
		if l.Function == "" && site.Module != nil {
			b = appendHex(append(b, '+'), site.ELFAddr)
		}
		b = append(b, ')')
	}
	if l.Inlined {
		b = t.paint(b, faint, " [inlined]")
	}
	return append([]byte(nil), b...)
}

// remark marks frame i if it is a signal trampoline, or if it was found
// without a table.
func (t *textWriter) remark(b []byte, st *stacks.MachineStack, i int) []byte {
	switch {
	case st.IsTrampoline(i):
		return t.paint(b, red, " <signal handler called>")
	case st.Frames[i].Method == unwind.Instructions:
		return t.paint(b, faint, " [by instructions]")
	case st.Frames[i].Method == unwind.FramePointer:
		return t.paint(b, faint, " [by frame pointer]")
	}
	return b
}

func (t *textWriter) fold(r recursion) {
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
	t.b = append(t.paint(t.b, faint, line), '\n')
}

func (t *textWriter) ending(end unwind.End) {
	switch end.Reason {
	case unwind.Complete:
		return
	case unwind.ZeroLink, unwind.RecordedOnly:
		t.b = t.paint(t.b, faint, "Stack ends ("+end.Reason.String()+"): ")
	default:
		t.b = t.paint(t.b, red, "Stack ends early ("+end.Reason.String()+"): ")
	}
	t.b = append(append(t.b, textio.Clean(end.String())...), '\n')
}

// signalName follows Linux's numbers, which the three architectures share and
// the host may not.
func signalName(number int) string {
	names := [...]string{
		1: "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV",
		"USR2", "PIPE", "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN",
		"TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS",
	}
	if 0 < number && number < len(names) {
		return "signal SIG" + names[number]
	}
	return "signal " + strconv.Itoa(number)
}

package output

import (
	"fmt"
	"strconv"
	"strings"

	"example.com/unspool/cause"
	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/output/ansi"
	"example.com/unspool/internal/output/jsonfield"
	"example.com/unspool/internal/stacks"
)

// This file writes why a thread died or waits, as text and as JSON.

// writeCause writes the lines between a stack's heading and its frames.
func (t *textWriter) writeCause(st *stacks.Stack) {
	if len(st.Command) > 0 {
		t.writeLabelled(ansi.Faint, "Command:", commandLine(st.Command))
	}
	// A fault of which only the signal is known would repeat the heading.
	if f := st.Fault; f != nil && *f != (cause.Fault{Signal: st.Signal, PC: f.PC}) {
		t.writeFault(st)
	}
	if st.Message != "" {
		t.writeLabelled(ansi.Red, "Message:", st.Message)
	}
	if st.Group == nil {
		t.writeWait(st.TID, st.WaitsFor)
		return
	}
	t.writeGroupWaits(st.Group)
}

// writeLabelled writes one line, of which text may come from the target.
func (t *textWriter) writeLabelled(color ansi.Color, label, text string) {
	t.b = append(t.Paint(t.b, color, label), ' ')
	t.b = append(t.b, textio.Clean(text)...)
	t.b = append(t.b, '\n')
}

// commandLine quotes the arguments whose bounds would otherwise be unclear.
func commandLine(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = arg
		if arg == "" || strings.ContainsAny(arg, " '\"") {
			words[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

var regionPhrases = map[cause.Region]string{
	cause.NearNull:      "near null",
	cause.StackOverflow: "a stack overflow",
	cause.Unmapped:      "which is unmapped",
	cause.ReadOnly:      "which is read-only",
	cause.NotExecutable: "which is not executable",
	cause.NoAccess:      "which is mapped with no access",
}

// writeFault writes a line such as "Fault: SIGSEGV (SEGV_MAPERR) at 0x18, near null".
func (t *textWriter) writeFault(st *stacks.Stack) {
	f := st.Fault
	b := append(t.Paint(t.b, ansi.Red, "Fault:"), ' ')
	b = appendSignalName(b, f.Signal)
	if f.Code != "" {
		b = append(append(b, " ("...), textio.Clean(f.Code)...)
		b = append(b, ')')
	}
	if f.HasAddress {
		b = appendHex(append(b, " at "...), f.Address)
	}
	if phrase := regionPhrases[f.Region]; phrase != "" {
		b = append(append(b, ", "...), phrase...)
	}
	switch {
	case f.Sender != 0 && f.Sender == st.PID:
		b = append(b, ", sent by the process itself"...)
	case f.Sender != 0:
		b = strconv.AppendInt(append(b, ", sent by process "...), int64(f.Sender), 10)
	case f.Code == "SI_KERNEL":
		b = append(b, ", for which the kernel gives no address"...)
	}
	if n := st.FaultingFrame(); n > 0 {
		b = strconv.AppendInt(append(b, ", in frame #"...), int64(n), 10)
	}
	t.b = append(b, '\n')
}

// writeWait writes what thread tid waits for, if anything.
func (t *textWriter) writeWait(tid int, w *cause.Wait) {
	switch {
	case w == nil:
	case w.Deadlock:
		t.writeLabelled(ansi.Red, "Deadlock:", fmt.Sprintf("thread %d waits for %s", tid, describeMutex(w, tid)))
	default:
		t.writeLabelled(ansi.Yellow, "Blocked:", fmt.Sprintf("thread %d waits for %s", tid, describeMutex(w, tid)))
	}
}

// describeMutex names the mutex of w and its owner to the thread that waits.
func describeMutex(w *cause.Wait, waiter int) string {
	text := fmt.Sprintf("mutex %#x", w.Mutex)
	switch {
	case w.Owner == 0:
		return text
	case w.Owner == waiter:
		return text + ", which it holds itself"
	case w.OwnerGone:
		return text + fmt.Sprintf(", held by thread %d, which is not in the process", w.Owner)
	}
	return text + fmt.Sprintf(", held by thread %d", w.Owner)
}

func appendCauseFields(b []byte, st *stacks.Stack) []byte {
	if f := st.Fault; f != nil {
		b = jsonfield.Key(b, "fault")
		start := len(b)
		b = jsonfield.Uint(b, "signal", uint64(f.Signal))
		b = jsonfield.String(b, "code", f.Code)
		if f.HasAddress {
			b = jsonfield.Address(b, "address", f.Address)
		}
		b = jsonfield.String(b, "region", string(f.Region))
		b = jsonfield.Int(b, "sender", int64(f.Sender))
		b = jsonfield.Address(b, "pc", f.PC)
		b = enclose(b, start, "{}")
	}
	b = jsonfield.String(b, "message", st.Message)
	b = appendStrings(b, "command", st.Command)
	if st.WaitsFor != nil {
		b = jsonfield.Key(b, "waits_for")
		start := len(b)
		b = enclose(appendWaitFields(b, st.WaitsFor), start, "{}")
	}
	return b
}

func appendWaitFields(b []byte, w *cause.Wait) []byte {
	b = jsonfield.Address(b, "mutex", w.Mutex)
	b = jsonfield.Int(b, "owner", int64(w.Owner))
	b = jsonfield.Flag(b, "owner_gone", w.OwnerGone)
	return jsonfield.Flag(b, "deadlock", w.Deadlock)
}

// appendStrings appends an array unless it is empty.
func appendStrings(b []byte, key string, texts []string) []byte {
	if len(texts) == 0 {
		return b
	}
	b = jsonfield.Key(b, key)
	start := len(b)
	for _, text := range texts {
		b = textio.AppendJSONString(append(b, ','), text)
	}
	return enclose(b, start, "[]")
}

// enclose puts a pair of brackets around b[start:], which is a run of JSON members or
// elements that each have a comma before them.
func enclose(b []byte, start int, brackets string) []byte {
	if start == len(b) {
		return append(b, brackets...)
	}
	b[start] = brackets[0]
	return append(b, brackets[1])
}

// appendSignalName follows Linux's numbers, which the three architectures share and the host may not.
func appendSignalName(b []byte, number int) []byte {
	names := [...]string{
		1: "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV",
		"USR2", "PIPE", "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN",
		"TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS",
	}
	if 0 < number && number < len(names) {
		return append(append(b, "SIG"...), names[number]...)
	}
	return strconv.AppendInt(b, int64(number), 10)
}

package postmortem

import (
	"strings"

	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// maxAbortDepth is how many frames may lie between the last signal and the code that
// gave up: those of a crash handler, of abort and of the C++ runtime.
const maxAbortDepth = 64

func (e *Examiner) innerFrames() []unwind.Frame { return e.frames[:min(len(e.frames), maxAbortDepth)] }

// abortMessage returns the text that glibc saves for debuggers before it aborts over
// an assert, a damaged heap or a smashed stack:
//
//	struct abort_msg_s { unsigned int size; char msg[]; } *__abort_msg;
func (e *Examiner) abortMessage() string {
	const msgOffset = 4
	searched := map[*module.Module]bool{}
	for _, f := range e.innerFrames() {
		libc, _ := e.sample.Thread.Space.Find(f.Addr())
		if searched[libc.Module] {
			continue
		}
		searched[libc.Module] = true
		variable, _, ok := findSymbol(libc, "__abort_msg")
		if !ok {
			continue
		}
		saved := e.mem.pointer(variable)
		if saved == 0 || !e.abortedWithMessage(libc) {
			return ""
		}
		return strings.TrimRight(e.mem.text(saved+msgOffset), "\n")
	}
	return ""
}

// abortedWithMessage reports whether one of the two functions that save a text has called
// abort in this thread. If not, the text is another thread's, or that of an earlier abort
// which a handler jumped out of.
func (e *Examiner) abortedWithMessage(libc module.Mapping) bool {
	space := e.sample.Thread.Space
	start, end, _ := findSymbol(libc, "abort")
	for i := 1; i < len(e.frames); i++ {
		if callee := e.frames[i-1].Addr(); callee < start || callee >= end {
			continue
		}
		caller := e.frames[i].Addr()
		if m, _ := space.Find(caller); m.Module != libc.Module {
			continue
		}
		// A stripped libc names neither. A static program's own functions are in the same module.
		name := functionAt(space, caller)
		if name == "" || strings.Contains(name, "__assert_fail") || strings.Contains(name, "__libc_message") {
			return true
		}
	}
	return false
}

package unwind

import (
	"fmt"
	"strconv"
	"strings"
)

// Reason is why a stack ended. Zero means it has not.
type Reason uint8

// The reasons.
const (
	Complete        Reason = iota + 1 // the last frame is the thread's outermost
	ZeroLink                          // a zero PC or frame pointer: likely complete
	RecordedOnly                      // no registers to continue from
	Truncated                         // the copy in Thread.Stack ran out
	OtherStack                        // the callers are on a stack that was not captured
	Unreadable                        // other memory could not be read
	Unmapped                          // PC, or the next return address, is in no mapping
	NoModule                          // file missing, mismatched or changed
	NoRule                            // no method applies
	BadRule                           // unwind data is malformed
	UnknownRegister                   // a rule needs a register we lack
	NoProgress                        // a cycle, or SP moved the wrong way
	FrameLimit                        // Options.MaxFrames was reached
)

// reasons holds the words for each Reason. addrFormat follows the sentence if the
// End has an address.
var reasons = [...]struct{ name, sentence, addrFormat string }{
	Complete:        {"complete", "the thread's outermost frame was reached", ""},
	ZeroLink:        {"zero-link", "a return address or frame pointer is zero, which usually marks the outermost frame", ""},
	RecordedOnly:    {"recorded-only", "only recorded addresses were captured, and no registers to go on from", ""},
	Truncated:       {"truncated", "the captured copy of the stack ran out", " before %#x"},
	OtherStack:      {"other-stack", "the callers are on another stack, which cannot be reached in this capture", " (at %#x)"},
	Unreadable:      {"unreadable", "memory that the unwind needs is not in the capture", " (at %#x)"},
	Unmapped:        {"unmapped", "a code address lies in no executable mapping", " (%#x)"},
	NoModule:        {"no-module", "the file that holds the code cannot be used", ""},
	NoRule:          {"no-rule", "no method could tell the caller of the code", " at %#x"},
	BadRule:         {"bad-rule", "the unwind data is malformed", " for the code at %#x"},
	UnknownRegister: {"unknown-register", "a register is needed that was not captured or could not be recovered", ", by the code at %#x"},
	NoProgress:      {"no-progress", "the stack loops or runs backwards, so it is probably corrupt", " (at %#x)"},
	FrameLimit:      {"frame-limit", "the limit on frames was reached", ""},
}

func (r Reason) valid() bool { return r != 0 && int(r) < len(reasons) }

// String returns a stable name, such as "complete" or "no-rule".
func (r Reason) String() string {
	if !r.valid() {
		return "Reason(" + strconv.Itoa(int(r)) + ")"
	}
	return reasons[r].name
}

// ParseReason returns the Reason for which String returns name.
func ParseReason(name string) (Reason, error) {
	var known []string
	for r := Complete; r.valid(); r++ {
		if r.String() == name {
			return r, nil
		}
		known = append(known, r.String())
	}
	return 0, fmt.Errorf("unknown end reason %q: want one of %s", name, strings.Join(known, ", "))
}

// End is a result, not an error: the frames before it are still good.
type End struct {
	Reason Reason
	Addr   uint64 // the address at fault, if any
	Err    error  // the underlying cause, if any
}

// String says in a sentence why the stack ended. The wording may change.
func (e End) String() string {
	if !e.Reason.valid() {
		return "the stack has not ended"
	}
	r := reasons[e.Reason]
	s := r.sentence
	if e.Addr != 0 && r.addrFormat != "" {
		s += fmt.Sprintf(r.addrFormat, e.Addr)
	}
	if e.Err != nil {
		s += ": " + e.Err.Error()
	}
	return s
}

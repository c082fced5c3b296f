package unwind

import (
	"fmt"
	"strconv"
	"strings"
)

// Method is how a frame was found.
type Method uint8

// The methods.
const (
	Registers    Method = iota + 1 // the first frame: Thread.Regs
	Recorded                       // Thread.Recorded
	Custom                         // a module.Stepper
	Signal                         // the registers that the kernel saved for a signal handler
	CFI                            // .eh_frame or .debug_frame
	GoTable                        // a Go program's pclntab
	SFrame                         // .sframe
	Instructions                   // analysis of the machine code
	FramePointer                   // the chain of frame records
	Scan                           // a search of the stack, which only AppendGuesses makes
)

var methodNames = [...]string{
	Registers:    "registers",
	Recorded:     "recorded",
	Custom:       "custom",
	Signal:       "signal",
	CFI:          "cfi",
	GoTable:      "go-table",
	SFrame:       "sframe",
	Instructions: "instructions",
	FramePointer: "frame-pointer",
	Scan:         "scan",
}

// String returns a stable name, such as "cfi" or "frame-pointer".
func (m Method) String() string {
	if m == 0 || int(m) >= len(methodNames) {
		return "Method(" + strconv.Itoa(int(m)) + ")"
	}
	return methodNames[m]
}

// ParseMethod returns the Method for which String returns name.
func ParseMethod(name string) (Method, error) {
	for m := Registers; int(m) < len(methodNames); m++ {
		if methodNames[m] == name {
			return m, nil
		}
	}
	return 0, fmt.Errorf("unknown unwinding method %q: want one of %s", name, strings.Join(methodNames[Registers:], ", "))
}

// A Frame is one machine frame. It holds no pointers and is comparable.
type Frame struct {
	PC, SP uint64 // SP is 0 if unknown, as in a recorded frame
	Method Method
	// Exact says that no call comes before PC: it is where the thread was
	// interrupted, or the start of a signal trampoline or of a fiber's root.
	// Otherwise PC is a return address.
	Exact bool
}

// Addr is the address to symbolize: PC if Exact, else PC-1, which lies in the call.
func (f Frame) Addr() uint64 {
	if f.Exact {
		return f.PC
	}
	return f.PC - 1
}

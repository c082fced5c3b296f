package goroutines

import (
	"fmt"
	"go/version"
	"strings"
)

//go:generate go run ../../tools/golayouts -o layouts.go

// A layout is where one release of Go keeps what is read here. It is the same on
// all three architectures.
type layout struct {
	release string // such as "go1.26"
	g       gFields
	panic   panicFields
	module  moduleFields
	// states has the words of a traceback for each value of g.atomicstatus.
	states []string
	// deadExtra is the state of a spare g for calls from C, or 0 where that is stateDead.
	deadExtra uint32
}

// gFields are offsets in a g. sched holds the registers with which the goroutine last
// left its stack, and gopc is where the go statement that made it returns to.
type gFields struct {
	stackLo, stackHi, panic, m                 uint64
	schedSP, schedPC, schedG, schedLR, schedBP uint64
	syscallSP, syscallPC                       uint64
	status, goid, waitReason, lockedM          uint64
	sig, sigCode, sigAddr, sigPC               uint64
	parentGoid, gopc, startPC                  uint64
}

// size returns how much of a g is read.
func (f *gFields) size() uint64 { return f.startPC + wordSize }

// panicFields are offsets in a _panic. repanicked is 0 in a release that lacks it.
type panicFields struct{ arg, link, recovered, repanicked, goexit uint64 }

// moduleFields are offsets in a moduledata, of the bounds of its types.
type moduleFields struct{ types, etypes uint64 }

// These are the same in every release, which the tool that makes the layouts checks.
const (
	wordSize = 8

	stateRunning = 2
	stateWaiting = 4
	stateDead    = 6
	stateScanBit = 0x1000 // added to a state while the collector has the stack

	// firstWaitReason is element 1 of waitReasonStrings. Element 0 is empty.
	firstWaitReason = "GC assist marking"

	// These are offsets in an abi.Type.
	typeSize  = 0
	typeFlags = 20
	typeKind  = 23
	typeName  = 40

	flagExtraStar = 2 // the type's name is stored with a star before it
)

// layoutOf returns the layout of a version as a program records it, such as
// "go1.26.8", "go1.27rc1" or "go1.25.1 X:jsonv2".
func layoutOf(goVersion string) (*layout, error) {
	name, _, _ := strings.Cut(goVersion, " ")
	// A toolchain from between two releases may have the layout of neither.
	isReleased := !strings.Contains(name, "devel")
	for i := range layouts {
		if isReleased && layouts[i].release == version.Lang(name) {
			return &layouts[i], nil
		}
	}
	return nil, fmt.Errorf("it was built by %q, and only %s to %s are known", goVersion, layouts[0].release, layouts[len(layouts)-1].release)
}

func (l *layout) isDead(state uint32) bool {
	return state == stateDead || (state == l.deadExtra && l.deadExtra != 0)
}

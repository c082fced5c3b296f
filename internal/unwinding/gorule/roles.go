package gorule

import "bytes"

// A role is what is special about one of the runtime's functions.
type role uint8

const (
	ordinary role = iota

	// To raise a panic or to preempt a goroutine, the signal handler injects a call:
	// it edits the signal context so that the interrupted code appears to have called
	// a function. An injectedCallee is such a function.
	injectedCallee
	// This function makes those edits, one register at a time. While it is on the
	// stack, the signal context may describe no real frame.
	editsSignalContext
	// This function has the edits inlined, so the context is whole whenever the
	// function is waiting for a callee.
	editsSignalContextInline

	// This function gives the thread to another goroutine, or to an outer frame.
	replacesGoroutine
	// The kernel calls this function to deliver a signal.
	signalHandler
	// This function makes the clone system call, which returns in a new thread too.
	startsThread

	// These move to another stack, and are named after the runtime's functions.
	systemstack // runs a function on the system stack, and comes back
	mcall       // enters the scheduler on the system stack, and does not come back
	morestack   // grows the goroutine's stack from the system stack, and does not come back
	asmcgocall  // calls C on the system stack
	cgocallback // is called by C, and runs Go code on the goroutine's stack
)

// Roles go by name. The table has function IDs, but their values change between releases.
var (
	compiledRoles = map[string]role{
		"runtime.sigpanic":                injectedCallee,
		"runtime.execute":                 replacesGoroutine,
		"runtime.coroswitch_m":            replacesGoroutine,
		"runtime.recovery":                replacesGoroutine,
		"runtime.doSigPreempt":            editsSignalContextInline,
		"runtime.(*sigctxt).preparePanic": editsSignalContext,
		"runtime.(*sigctxt).pushCall":     editsSignalContext,
	}
	assemblyRoles = map[string]role{
		"runtime.sigpanic0":        injectedCallee,
		"runtime.asyncPreempt":     injectedCallee,
		"runtime.debugCallV1":      injectedCallee,
		"runtime.debugCallV2":      injectedCallee,
		"runtime.sigtramp":         signalHandler,
		"runtime.clone":            startsThread,
		"runtime.systemstack":      systemstack,
		"runtime.mcall":            mcall,
		"runtime.morestack":        morestack,
		"runtime.morestack_noctxt": morestack,
		"runtime.asmcgocall":       asmcgocall,
		"runtime.cgocallback":      cgocallback,
	}
)

// roleOf needs to know whether a function is in assembly because the compiler's ABI
// wrapper around one has the same name.
func roleOf(name []byte, inAssembly bool) role {
	if inAssembly {
		return assemblyRoles[string(name)]
	}
	return compiledRoles[string(name)]
}

// switchesBack reports whether the function returns to where it left its stack, by
// a pointer that it reads from the runtime's structures.
func (r role) switchesBack() bool {
	return r == systemstack || r == asmcgocall || r == cgocallback
}

// needsG reports whether the way back from the function's switch starts at the g register.
func (r role) needsG() bool {
	return r == systemstack || r == cgocallback || r.savesCallerInGoroutine()
}

// savesCallerInGoroutine reports whether the function keeps nothing on the stack
// that it leaves, and stores its caller's registers in g.sched instead.
func (r role) savesCallerInGoroutine() bool {
	return r == mcall || r == morestack
}

// isEntryPoint reports whether name is _rt0_amd64_linux or one of its like. Those
// with _lib in their name start a library, and are called by C.
func isEntryPoint(name []byte) bool {
	return bytes.HasPrefix(name, []byte("_rt0_")) && !bytes.Contains(name, []byte("_lib"))
}

package stacks

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"example.com/unspool/cause"
	"example.com/unspool/internal/lang/demangle"
	"example.com/unspool/internal/source"
)

const (
	signatureFrames = 3
	// unnamedAbortFrames is enough to get past those of abort and assert, in a static
	// program without symbols, where nothing tells them from its own.
	unnamedAbortFrames = 10
	// maxHandlerFrames is how far a signature looks for the start of a crash.
	maxHandlerFrames = 256
)

// runtimeModule matches the libraries that abort and throw for a program.
var runtimeModule = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\[vdso\]|(libc|libpthread|libstdc\+\+|libc\+\+(abi)?|libgcc_s|libunwind|lib(a|ub|t)san|ld-musl-\w+|ld-linux[\w-]*)(-[\d.]+)?\.so)`)
})

// runtimePrefixes start the functions of the runtimes of Go, Rust and C++, and the names
// that C reserves for its own. They serve where the runtime is linked into the program.
var runtimePrefixes = []string{
	"runtime.", "internal/runtime/", "std::", "core::", "alloc::", "<alloc::", "<core::", "<std::", "rust_",
	"__", "_Unwind_", "_int_", "_IO_", "operator new", "operator delete",
}

// raisers send the calling process a signal.
var raisers = []string{"abort", "raise", "gsignal", "kill", "tgkill", "pthread_kill"}

// heapCheckers are the other functions of a C library through which it aborts.
var heapCheckers = []string{
	"malloc_printerr", "malloc", "calloc", "realloc", "free", "cfree", "sysmalloc", "malloc_consolidate",
	"unlink_chunk", "munmap_chunk", "tcache_get", "tcache_free", "tcache_double_free_verify",
}

// terminators call the handler that a C++ program has set for uncaught exceptions.
var terminators = []string{"std::terminate", "__cxxabiv1::__terminate", "std::__terminate", "__cxa_throw", "__cxa_rethrow"}

// Signature is the root package's method of that name.
func (s *Stack) Signature() string {
	frames := withoutTailCalls(s.Frames[s.FaultingFrame():])
	frames = frames[:min(len(frames), maxHandlerFrames)]
	if s.Fault != nil && s.Fault.Region == cause.StackOverflow {
		if names := recurring(frames); len(names) > 0 {
			return strings.Join(names[:min(len(names), signatureFrames)], " < ")
		}
	}
	depth := signatureFrames
	if s.Signal == source.SIGABRT && len(frames) > 0 && frames[0].Function == "" && !isOfRuntime(frames[0]) {
		depth = unnamedAbortFrames
	}
	frames = withoutInnerRuntime(withoutInterrupted(withoutHandlers(frames)))
	var names []string
	for _, f := range frames[:min(len(frames), depth)] {
		names = append(names, stableName(f))
	}
	return strings.Join(names, " < ")
}

// FaultingFrame returns the index of the frame that the first fault interrupted.
func (s *Stack) FaultingFrame() int {
	for i := len(s.Frames) - 1; i > 0 && s.Fault != nil; i-- {
		startsChain := s.Frames[i-1].Kind != Inlined
		if f := &s.Frames[i]; startsChain && f.Exact && f.PC == s.Fault.PC {
			return i
		}
	}
	return 0
}

// withoutHandlers drops the frames of a handler that abort or std::terminate has called.
// The former may have left no record of its signal, and the latter is no signal.
func withoutHandlers(frames []Frame) []Frame {
	start := 0
	for i, f := range frames {
		if slices.Contains(terminators, plainName(f)) || (f.Kind == SignalTrampoline && isAborting(frames[i+1:])) {
			start = i
		}
	}
	return frames[start:]
}

// withoutInterrupted ends a crash in the program's handler of a signal such as SIGALRM at
// the trampoline. What that signal interrupted is a matter of chance.
func withoutInterrupted(frames []Frame) []Frame {
	sawOwn := false
	for i, f := range frames {
		if sawOwn && f.Kind == SignalTrampoline {
			return frames[:i+1]
		}
		sawOwn = sawOwn || !isOfRuntime(f)
	}
	return frames
}

// withoutInnerRuntime drops the runtime's frames that the program has called. Those of
// cgo, or of a sort with a callback, would crowd out the callers that tell crashes apart,
// and their number may differ from run to run. Those that started the thread stay.
func withoutInnerRuntime(frames []Frame) []Frame {
	for i, f := range slices.Backward(frames) {
		if !isOfRuntime(f) && f.Function != "_start" {
			return append(slices.DeleteFunc(slices.Clone(frames[:i]), isOfRuntime), frames[i:]...)
		}
	}
	return frames
}

// isAborting reports whether the runtime's frames with which frames start include abort.
func isAborting(frames []Frame) bool {
	for _, f := range frames {
		if strings.HasSuffix(plainName(f), "abort") {
			return true
		}
		if !isOfRuntime(f) {
			break
		}
	}
	return false
}

func isOfRuntime(f Frame) bool {
	if f.Kind == SignalTrampoline || runtimeModule().MatchString(path.Base(f.Module)) {
		return true
	}
	name := plainName(f)
	if strings.Contains(name, "_MOD_") { // gfortran's __module_MOD_procedure
		return false
	}
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	return slices.ContainsFunc(runtimePrefixes, hasPrefix) || slices.Contains(raisers, name) || slices.Contains(heapCheckers, name)
}

// plainName returns a frame's function whatever form of names was asked for, without
// parameters and without a suffix that the compiler gave a copy or a part of it.
func plainName(f Frame) string {
	name := f.Function
	if demangle.IsMangled(f.Linkage) {
		name = demangle.Demangle(demangle.TrimClone(f.Linkage), demangle.Short)
	}
	if strings.HasSuffix(f.File, ".go") {
		return name
	}
	return demangle.TrimClone(name)
}

// stableName is the same for a frame wherever its module is installed and loaded.
func stableName(f Frame) string {
	switch {
	case f.Function != "":
		return plainName(f)
	case !f.HasFileOffset:
		return "??"
	case f.Exact:
		return fmt.Sprintf("%s+%#x", path.Base(f.Module), f.FileOffset)
	}
	// A return address stands for the call before it.
	return fmt.Sprintf("%s+%#x", path.Base(f.Module), f.FileOffset-1)
}

// recurring returns the functions of a runaway recursion, sorted. Which of them, or of
// those that they call, meets the end of the stack differs from run to run.
func recurring(frames []Frame) (names []string) {
	const minRepeats = 4
	counts := map[string]int{}
	for _, f := range frames {
		if isOfRuntime(f) {
			continue
		}
		name := stableName(f)
		counts[name]++
		if counts[name] == minRepeats {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

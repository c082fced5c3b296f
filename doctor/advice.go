package doctor

import (
	"errors"
	"fmt"
	"io/fs"

	"example.com/unspool/internal/base/plural"
	"example.com/unspool/module"
)

// fileProblem classifies why a module cannot be opened.
func fileProblem(err error) Problem {
	switch {
	case errors.Is(err, module.ErrMismatch), errors.Is(err, module.ErrChanged):
		return WrongFile
	case errors.Is(err, fs.ErrNotExist):
		return MissingFile
	}
	return BadFile
}

// advise returns the Finding for a problem of the module, with its remedy.
func (e *exam) advise(p Problem, how practice) Finding {
	f := Finding{Problem: p, Module: e.Name}
	f.Detail, f.Remedy = e.explain(p, how)
	return f
}

func (e *exam) explain(p Problem, how practice) (detail, remedy string) {
	elsewhere := "Give the folder that holds the recorded paths with --sysroot, or the main program with --exe"
	if e.root != "" {
		elsewhere = "Put it at its recorded path under " + e.root
	}
	switch p {
	case MissingFile:
		return "The file was not found.", elsewhere + e.orFetch()
	case WrongFile:
		return fmt.Sprintf("This is not the binary that ran: %v.", e.Err), "Find the build that ran. " + elsewhere + e.orFetch()
	case BadFile:
		return fmt.Sprintf("The file cannot be used: %v.", e.Err), "Get a readable, whole copy. " + elsewhere + e.orFetch()
	case BadDebugFile:
		return fmt.Sprintf("Its debug information cannot be used: %v.", e.debugErr), e.orDebugFile("Use the unstripped file")
	case NoSymbols:
		if e.Symbols == AllFunctions {
			return "Some of its code lies outside every symbol.", "Give functions in assembly .type and .size directives, and keep local symbols (no strip -x)."
		}
		return e.symbolsDetail(), e.orDebugFile("Keep the symbol table (" + e.toolchain.symbols + ")")
	case NoLines:
		return shortfall(e.Lines, "It has no line information.", "Only %s of its code has line information."),
			e.orDebugFile(compileWith(e.Lines, e.toolchain.lines) + " and do not strip it")
	case NoUnwindTables:
		detail = shortfall(e.UnwindTables, "It has no unwind tables.", "Its unwind tables cover only %s of its code.")
		if !e.UnwindTables.below(enoughUnwindTables) {
			detail = "Some of its code has no unwind table."
		}
		return detail, compileWith(e.UnwindTables, e.toolchain.unwindTables) + ", and give assembly .cfi directives."
	case BadUnwindTables:
		detail = "Its unwind tables are malformed."
		if e.tableErr != nil {
			detail = fmt.Sprintf("Its unwind tables are malformed: %v.", e.tableErr)
		}
		return detail, "Look at them with 'unspool cfi'; rebuild the file, or mend the .cfi directives of its assembly."
	case NoFramePointers:
		detail = shortfall(e.FramePointers, "None of its functions keeps a frame pointer", "Only %s of its functions keep a frame pointer")
		if !e.FramePointers.below(enoughFramePointers) {
			detail = "Some of its functions keep no frame pointer"
		}
		return detail + ", so a walk by frame pointer skips their callers or stops.", e.framePointerRemedy(how)
	}
	return explainCaptureProblem(p)
}

// shortfall returns none if s is empty, and otherwise some with s as a percentage.
func shortfall(s Share, none, some string) string {
	if s.Have == 0 {
		return none
	}
	return fmt.Sprintf(some, plural.Percent(s.Have, s.Of))
}

// compileWith advises a compiler flag. If some of the code has its effect, the user
// may have given it already, and what lacks it was linked in.
func compileWith(s Share, flag string) string {
	if s.Have == 0 {
		return "Compile with " + flag
	}
	return "Compile all of it, static libraries too, with " + flag
}

func (e *exam) symbolsDetail() string {
	if e.Symbols == ExportedFunctions {
		return "It is stripped: only its exported functions have names."
	}
	return "It is stripped: its functions have no names."
}

// orFetch ends a remedy, and offers debuginfod if the module can be asked for by build ID.
func (e *exam) orFetch() string {
	if e.BuildID == "" {
		return "."
	}
	return fmt.Sprintf(", or set DEBUGINFOD_URLS to a server that has build ID %s.", e.BuildID)
}

// orDebugFile ends the advice to rebuild with the alternative, a separate debug file.
func (e *exam) orDebugFile(rebuild string) string {
	if e.isVDSO() {
		rebuild = "Install the kernel's debug package"
	}
	if e.hasDebugLink && e.DebugPath == "" && e.debugErr == nil {
		rebuild = "Its debug information was split off: install its debug package"
	}
	if len(e.BuildID) <= 2 {
		return rebuild + ", or name a debug file with objcopy --add-gnu-debuglink."
	}
	return fmt.Sprintf("%s, or supply the debug file for build ID %s: as .build-id/%s/%s.debug under /usr/lib/debug or --debug-dir, or through DEBUGINFOD_URLS.",
		rebuild, e.BuildID, e.BuildID[:2], e.BuildID[2:])
}

func (e *exam) framePointerRemedy(how practice) string {
	switch {
	case e.isGo && !goKeepsFramePointers(e.Arch):
		return fmt.Sprintf("Go keeps none on %v, so only unwinding by tables can pass its frames.", e.Arch)
	case isCLibrary(e.Name):
		return "Use a distribution that builds its C library with -fno-omit-frame-pointer" + how.byTables() + "."
	}
	return compileWith(e.FramePointers, e.toolchain.framePointers) + how.byTables() + "."
}

// explainCaptureProblem covers the problems that have one remedy, whatever the
// module, the runtime and the recording.
func explainCaptureProblem(p Problem) (detail, remedy string) {
	switch p {
	case NoKernelSymbols:
		return "Kernel frames have no names.",
			"Give --kallsyms the kernel's vmlinux, or a copy of /proc/kallsyms from the same boot, made by root with kernel.kptr_restrict below 2."
	case NoCallGraph:
		return "Every sample is a single address: no call graph was recorded, or every walk by frame pointer stopped at once.",
			"Record with perf record --call-graph dwarf, or with -g if all the code keeps frame pointers."
	case MissingMemory:
		return "Unwinding needs memory that the capture does not hold.",
			"Take a whole core (ulimit -c unlimited, the default /proc/PID/coredump_filter), or add the range to the snapshot's memory."
	case MissingRegisters:
		return "An unwind rule needs a register whose value is unknown.",
			"Capture all integer registers, not only the program counter and stack pointer (no perf record --user-regs)."
	case CorruptStack:
		return "The stack loops or runs backwards: it is overwritten, or the unwind data is wrong.",
			"Check that the binaries are the ones that ran (link with --build-id), then look for a buffer overflow or a hand-written stack switch."
	case FrameLimit:
		return "The stack has more frames than the limit.", "Raise --max-frames."
	case TooFewMethods:
		return "The chosen methods miss frames that the default ones find, such as the caller of a leaf or of a signal handler.",
			"Leave out --methods."
	}
	return "", ""
}

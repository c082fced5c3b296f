// Package symbolize puts function names, inlined calls and lines into what another
// program wrote with addresses only: a log, or a pprof profile.
//
// [Log] is a filter on text, and [Profile] rewrites a profile. [Detect] tells which
// of the two an input is.
//
// The input says which files to open. A file is never used if the input gives another
// build ID for it. Where it gives none, as glibc's backtraces and the kernel do not,
// the file must be the very one that ran.
package symbolize

import (
	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

// Options says where the files are, and how names are shown. Nil is the zero value.
type Options struct {
	// Store finds and holds the files. Nil means one that is closed when the call returns.
	Store *module.Store
	// Root is a sysroot under which the paths in the input are looked up.
	Root string
	// Executable is the main program, for when the path in the input is missing, stale
	// or no path at all. It is not under Root.
	Executable string
	// Fetcher, such as debuginfod.FromEnv(), is asked once for what each module lacks.
	Fetcher module.Fetcher
	// Names is the form of C++, D and Rust names.
	Names symbol.Names
	// Warn, if set, receives the first problem of each module. Its text may quote the
	// input, and is not escaped.
	Warn func(error)
}

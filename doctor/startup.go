package doctor

import (
	"path"
	"slices"
	"strings"

	"example.com/unspool/internal/stacks"
)

// This file recognises the code that runs before main or a thread's function. Every
// program has it and no compiler flag changes it, so it is never held against one.

// countOwnFrames returns how many of a stack's frames come before the C library's
// start-up frames. Losing those that lie above main or a thread's function costs nothing.
func countOwnFrames(sites []*stacks.Site) int {
	n := len(sites)
	// The program's own _start stands above the C library's frames, and may have no name.
	if n > 1 && isStartUp(sites[n-2]) {
		n--
	}
	for n > 0 && isStartUp(sites[n-1]) {
		n--
	}
	return n
}

func isStartUp(site *stacks.Site) bool {
	inCLibrary := site.Module != nil && isCLibrary(site.Mapping.Name)
	return inCLibrary || hasStartUpName(site)
}

// mayBeOutermost reports whether a whole stack could end at site.
func mayBeOutermost(site *stacks.Site) bool {
	// A stripped C library has no names for its start-up code.
	isUnnamedCaller := !site.Exact && !site.Named()
	return hasStartUpName(site) || (isUnnamedCaller && isCLibrary(site.Mapping.Name))
}

func hasStartUpName(site *stacks.Site) bool {
	switch site.Locations[0].Function {
	case "_start", "__libc_start_main", "__libc_start_main_impl", "__libc_start_call_main", "libc_start_main_stage2",
		"start_thread", "thread_start", "__thread_start", "clone", "__clone", "clone3", "__clone3":
		return true
	}
	return false
}

// cLibraryPrefixes start the file names of glibc, musl and their loaders.
var cLibraryPrefixes = []string{"libc.so", "libc-2.", "libpthread.so", "libpthread-2.", "ld-linux", "ld-2.", "ld-musl-"}

func isCLibrary(file string) bool {
	name := path.Base(file)
	return slices.ContainsFunc(cLibraryPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// isStartUpHelper reports whether name is a function of crt1.o, crti.o or crtbegin.o.
func isStartUpHelper(name string) bool {
	switch name {
	case "_init", "_fini", "_start", "_start_c", "call_weak_fn", "load_gp", "_dl_relocate_static_pie", "__wrap_main",
		"deregister_tm_clones", "register_tm_clones", "__do_global_dtors_aux", "frame_dummy", "__do_init", "__do_fini":
		return true
	}
	return false
}

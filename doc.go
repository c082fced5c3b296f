// Package unspool exports nothing; it is the map of the module.
//
// Unspool turns a thread's registers and a copy of its stack into function, file
// and line, for Linux ELF programs on x86-64, arm64 and riscv64, from any host.
//
//	machine     architectures, registers, memory
//	cfi         .eh_frame and .debug_frame, on raw bytes
//	sourceline  DWARF lines and inlining, on raw bytes
//	module      ELF files and the address spaces they are mapped in
//	unwind      registers and stack to frames
//	symbol      addresses to function, file and line
//	capture     cores, perf.data, snapshots, live processes
//	doctor      what modules ship, and what breaks stacks
//
// Most programs make one module.Store, one unwind.Unwinder and one
// symbol.Symbolizer, and share them among all goroutines and processes. Only
// module/debuginfod uses the network, and nothing runs another program.
//
// # Rules that hold everywhere
//
// Structs may gain fields and enumerations may gain values: write keyed
// literals and default cases. Interfaces never gain methods. A nil *Options
// and a zero field mean the default. The String forms of enumerations are
// stable; the text of errors is not.
//
// Nothing returned points into a memory-mapped file, so strings stay valid
// after any Close. Malformed input gives an error, never a panic.
package unspool

// Package unspool turns cores, profiles and running processes into named stacks.
//
// It reads Linux ELF programs of x86-64, arm64 and riscv64, from any host. This
// prints every thread of a core, or every sample of a perf recording:
//
//	for stack, err := range unspool.File(ctx, "core", nil) {
//		if err != nil {
//			log.Fatal(err)
//		}
//		fmt.Println(stack)
//	}
//
// [File] and [Process] yield a [Stack] for each thread or sample. A [Tracer] does
// the same for samples from anywhere else, such as a pipe or a profiler's ring
// buffer. A [Writer] writes stacks in the formats of the unspool command.
// docs/library.md goes through these by example.
//
// # The packages beneath
//
// Each stage is a package of its own, for programs that need only that stage:
//
//	capture     cores, perf.data, snapshots, live processes
//	unwind      registers and stack to frames
//	symbol      addresses to function, file and line; saved indexes
//	module      ELF files and the address spaces they are mapped in
//	cfi         .eh_frame and .debug_frame, on raw bytes
//	sourceline  DWARF lines and inlining, on raw bytes
//	machine     architectures, registers, memory
//	cause       why a thread died, or what it waits for
//	symbolize   names into another program's log or pprof profile
//	doctor      what modules lack, and what breaks stacks
//
// Only module/debuginfod uses the network, and nothing runs another program.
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

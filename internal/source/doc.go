// Package source holds what all kinds of capture share. Package capture is the
// public face of it and of the packages below it.
//
// Each kind of capture has a directory, with two packages. The outer one is a
// [Source]: it decides what the data means, and fills one [Sample] after another.
// The inner one only decodes the format, or talks to the kernel.
//
//	core      ELF cores            core/corefile
//	minidump  minidumps            minidump/dumpfile
//	perf      perf's recordings    perf/perfdata
//	snapshot  our own text format  snapshot/snapfile
//	live      running processes    live/ptrace
//
// Three more serve any kind: jit names and unwinds generated code, from perf maps,
// jitdumps and GDB's JIT interface, postmortem works out why a thread died or waits,
// and procmaps parses /proc/PID/maps. A kind that
// holds the heap uses runtimes, to have goroutines and interpreted frames.
//
// # Adding a kind of file
//
//  1. Make a directory for it, with a type that implements [Source] and a
//     function Open(in *source.Input) (source.Source, error). Package core is the
//     shortest model. Read [Input.Stream] from start to end, or use
//     [Input.RandomAccess]; the input is already decompressed either way.
//  2. Build a module.Space from the capture's list of files. Get each file's module
//     with in.Module(in.Ref(path, buildID)), which honours the user's options and
//     opens nothing yet. For an image in the capture's memory, use [Input.Image].
//  3. In Next, fill the Sample. [CopyStack] copies a thread's stack, and
//     [CopiedMemory] serves any other memory that is on the heap. Report damage that
//     can be skipped with [Input.Warnf]. Errors and warnings need not name the input.
//  4. In package capture, add a Format and its name after the others in
//     capture.go, and a row to the table fileKinds in open.go. Take the magic out
//     of foreignKinds, if it is there. The text of [ErrFormat] lists the kinds too.
//
// # Adding a kind that is not a file
//
// It has no magic, so in place of a row it gets a function in package capture, as
// Process does: that makes an Input with [NewInput], and hands its Source to
// newReader. Package sampler is the model. It does not interpret the kernel's records
// itself: it implements perf.Records, and perf.ReplayLive makes the Source.
package source

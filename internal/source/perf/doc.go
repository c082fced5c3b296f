// Package perf turns perf's records into samples.
//
// Package perfdata decodes a recording, and yields its records in time order. This
// package replays them: each record of a mapping, a fork, an exec or an exit changes
// its picture of the processes, and each sample gets the address space that its
// process had at that moment. [ReplayLive] takes records from a sampler, which so
// shares all of that.
//
//	open.go        a recording's three forms: file, pipe and directory
//	live.go        records that come straight from the kernel
//	replay.go      the loop over the records
//	frames.go      a sample's callchain and registers
//	tasks.go       the threads and processes that are alive
//	process.go     the address space of one process
//	generated.go   where its perf map and jitdump are
//	files.go       the module of each mapped file, and the recording's build IDs
//	choose.go      which file on this machine is the one that ran
//	vdso.go        the same for the vDSO
//	kernel.go      the kernel's mappings
//	kernelsyms.go  the search for the kernel's symbols
//	host.go        what this machine can tell of a recording that was made on it
//	arch.go        all that is particular to an architecture
package perf

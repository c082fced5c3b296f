// Package sampler profiles running programs with perf_event_open(2).
//
// It asks the kernel for the records that "perf record --call-graph dwarf" would,
// and hands them to perf.Replay, which makes samples of them as it does of a
// recording's. Nothing is written to a file.
//
//	sampler_linux.go   starting and attaching, and the Source
//	event_linux.go     the events, and why the kernel refuses one
//	ring_linux.go      one ring buffer for each CPU, which all events write to
//	drain_linux.go     the goroutine that empties those, and puts records in order
//	existing_linux.go  records for what a process had before it was attached to
//	restate_linux.go   the same, for what the kernel may have lost
//	wait_linux.go      how it sleeps
//	end_linux.go       when sampling ends
//	python_linux.go    stopping a thread at each sample, for its Python frames
//	interpreters_linux.go  reading those
package sampler

import "example.com/unspool/internal/source"

// A Source is a source.Source that may lose samples.
type Source interface {
	source.Source
	// Lost returns how many samples and other records have been dropped so far.
	Lost() uint64
}

// Package runtimes joins the runtimes of package lang to the kinds of capture that
// hold a process's heap.
//
// A Source calls [Find] while a live process still runs, and [Set.Read] once it has
// the registers of its threads.
package runtimes

import (
	"errors"
	"io"

	"example.com/unspool/internal/lang"
	"example.com/unspool/internal/lang/goroutines"
	"example.com/unspool/internal/lang/python"
	"example.com/unspool/internal/source"
)

// A row of the table is one runtime.
type row struct {
	// what names that which the runtime adds, in the plural, for messages. It is
	// empty for one that is read without being asked for.
	what     string
	isWanted func(*source.Options) bool
	create   func() lang.Runtime
}

var table = []row{
	{
		what:     "goroutines",
		isWanted: func(o *source.Options) bool { return o.Goroutines },
		create:   goroutines.New,
	},
	{
		isWanted: func(o *source.Options) bool { return !o.Goroutines },
		create:   goroutines.NewMessages,
	},
	{
		what:     "Python frames",
		isWanted: func(o *source.Options) bool { return o.Python },
		create:   func() lang.Runtime { return new(python.Runtime) },
	},
}

// A Set is the runtimes that one process has, of those that the user asked for.
type Set []lang.Runtime

// Find returns the runtimes to read in p.
func Find(opts *source.Options, p *lang.Process) (found Set) {
	for _, r := range table {
		if !r.isWanted(opts) {
			continue
		}
		if runtime := r.create(); runtime.Find(p) {
			found = append(found, runtime)
		}
	}
	return found
}

// Read lets each runtime add to p.Threads. It returns their further samples.
func (set Set) Read(p *lang.Process) source.Source {
	var further []source.Source
	for _, runtime := range set {
		if samples := runtime.Read(p); samples != nil {
			further = append(further, samples)
		}
	}
	return Join(further...)
}

// WarnOfNoHeap says, for each runtime that was asked for, why a capture without the
// heap cannot serve. The kind is its format's name.
func WarnOfNoHeap(in *source.Input, kind string) {
	for _, r := range table {
		if r.what != "" && r.isWanted(&in.Options) {
			in.Warnf("%s are read from the heap, which a %s does not hold: a core, the running process or a snapshot of either would serve", r.what, kind)
		}
	}
}

// Join returns a Source of the samples of each of sources in turn.
func Join(sources ...source.Source) source.Source { return &joined{sources: sources} }

type joined struct {
	sources []source.Source
	current int
}

func (j *joined) Next(s *source.Sample) error {
	for ; j.current < len(j.sources); j.current++ {
		if err := j.sources[j.current].Next(s); err != io.EOF { //nolint:errorlint // a wrapped one is a failure
			return err
		}
	}
	return io.EOF
}

func (j *joined) Close() (err error) {
	for _, src := range j.sources {
		err = errors.Join(err, src.Close())
	}
	return err
}

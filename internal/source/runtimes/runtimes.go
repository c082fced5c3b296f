// Package runtimes joins the runtimes of package lang to the kinds of capture that
// hold a process's heap.
//
// A Source calls [Find] while a live process still runs, and [Set.Read] once it has
// the registers of its threads.
package runtimes

import (
	"errors"
	"io"
	"slices"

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
	// isIn reports whether a sample has that which the runtime adds.
	isIn func(*source.Sample) bool
}

var table = []row{
	{
		what:     "goroutines",
		isWanted: func(o *source.Options) bool { return o.Goroutines },
		create:   goroutines.New,
		isIn:     func(s *source.Sample) bool { return s.Goroutine != nil },
	},
	{
		isWanted: func(o *source.Options) bool { return !o.Goroutines },
		create:   goroutines.NewMessages,
	},
	{
		what:     "Python frames",
		isWanted: func(o *source.Options) bool { return o.Python },
		create:   func() lang.Runtime { return new(python.Runtime) },
		isIn:     func(s *source.Sample) bool { return len(s.Interpreted) > 0 },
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

// Saved returns the samples of a snapshot. At their end it warns of each runtime that
// was asked for, and of which they had nothing.
func Saved(in *source.Input, snapshot source.Source) source.Source {
	s := &saved{Source: snapshot, in: in}
	for _, r := range table {
		if r.what != "" && r.isWanted(&in.Options) {
			s.awaited = append(s.awaited, r)
		}
	}
	if s.awaited == nil {
		return snapshot
	}
	return s
}

type saved struct {
	source.Source
	in      *source.Input
	awaited []row
}

func (s *saved) Next(sample *source.Sample) error {
	err := s.Source.Next(sample)
	if err == nil {
		s.awaited = slices.DeleteFunc(s.awaited, func(r row) bool { return r.isIn(sample) })
	}
	if err == io.EOF { //nolint:errorlint // a wrapped one is a failure
		for _, r := range s.awaited {
			s.in.Warnf("the snapshot has no %s: it keeps them only if they are asked for when it is taken of a core or a process", r.what)
		}
		s.awaited = nil
	}
	return err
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

// Package goroutines reads a Go program's goroutines, and the text with which it
// died, from its runtime's own structures. It needs no symbols and no DWARF.
//
// The program's file gives the version of Go, and with it the offsets of the fields
// (layout.go). It also names the runtime's functions, whose code holds the addresses
// of the variables that they use (program.go, references.go). One of those is allgs,
// the list of every g, which is the runtime's record of a goroutine (list.go).
//
// A goroutine that is on a thread gets that thread's sample (threads.go). Any other
// gets a new one, from the registers that its g has saved (samples.go). message.go
// and value.go read the text of a panic or a fatal error.
//
// Names in comments, such as allgs and sched, are those of the runtime's source.
package goroutines

import (
	"errors"
	"fmt"

	"example.com/unspool/internal/lang"
	"example.com/unspool/internal/source"
)

// New returns the Runtime that lists goroutines, and reads the message of a crash.
func New() lang.Runtime { return &goRuntime{listsGoroutines: true} }

// NewMessages returns a Runtime that only reads the message of a crash from a core.
// Nobody has asked for that, so it warns of nothing.
func NewMessages() lang.Runtime { return &goRuntime{} }

type goRuntime struct {
	listsGoroutines bool
	// There are several programs if a process has loaded libraries that were built
	// with -buildmode=c-shared, each of which has a runtime.
	programs []*program
}

func (r *goRuntime) Find(p *lang.Process) bool {
	r.programs = nil
	if p.Live && !r.listsGoroutines {
		return false
	}
	var problems []error
	for file := range p.Files() {
		found, err := openProgram(file)
		if err != nil {
			problems = append(problems, fmt.Errorf("the goroutines of %s cannot be read: %w", file.Name, err))
		}
		if found != nil {
			r.programs = append(r.programs, found)
		}
	}
	if !r.listsGoroutines {
		return len(r.programs) > 0
	}
	if len(r.programs) == 0 && len(problems) == 0 {
		p.Warn(errors.New("there are no goroutines to read: none of the files that could be opened is a Go program"))
	}
	for _, problem := range problems {
		p.Warn(problem)
	}
	return len(r.programs) > 0
}

func (r *goRuntime) Read(p *lang.Process) source.Source {
	rest := &samples{process: p}
	var unlisted []error
	listed := false
	for _, prog := range r.programs {
		heap := newHeap(prog, p.Memory)
		var all []goroutine
		if r.listsGoroutines {
			var problems []error
			all, problems = heap.goroutines()
			for _, problem := range problems {
				problem = fmt.Errorf("the goroutines of %s: %w", prog.file.Name, problem)
				if errors.Is(problem, errNoList) {
					unlisted = append(unlisted, problem)
				} else {
					p.Warn(problem)
				}
			}
		}
		listed = listed || len(all) > 0
		rest.add(heap.visitThreads(p, all))
	}
	// A plug-in has the runtime's code too, but uses the main program's list.
	if !listed {
		for _, problem := range unlisted {
			p.Warn(problem)
		}
	}
	if p.Live {
		rest.copyStacks()
	}
	return rest
}

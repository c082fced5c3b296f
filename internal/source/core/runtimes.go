package core

import (
	"example.com/unspool/internal/lang"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/runtimes"
)

// withRuntimes returns the core's samples, with what the runtimes of languages add.
func (r *reader) withRuntimes() source.Source {
	p := &lang.Process{Arch: r.core.Arch, PID: r.core.PID, Space: r.space, Memory: r.core, Warn: r.in.Warn}
	found := runtimes.Find(&r.in.Options, p)
	if len(found) == 0 {
		return r
	}
	for i := range r.core.Threads {
		p.Threads = append(p.Threads, r.sampleWithoutStack(i))
	}
	further := found.Read(p)
	r.fromRuntimes = p.Threads
	return runtimes.Join(r, further)
}

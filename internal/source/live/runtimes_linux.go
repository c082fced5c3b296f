package live

import (
	"example.com/unspool/internal/lang"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/runtimes"
	"example.com/unspool/module"
)

// languages is what the runtimes of languages add to one copy of a process.
type languages struct {
	found    runtimes.Set
	searched *module.Space // the address space in which they were found
	further  source.Source // the samples that follow those of the threads, or nil
	warnings []error       // held back while the process is stopped
}

// findRuntimes brings c.languages up to date with the mappings of p.
func (c *copier) findRuntimes(p *process) {
	if c.languages.searched == p.space {
		return
	}
	c.languages = languages{searched: p.space}
	c.languages.found = runtimes.Find(&c.in.Options, c.runtimeView(p, nil))
}

// readRuntimes lets the runtimes add to the samples of a process that is stopped.
func (c *copier) readRuntimes(p *process, samples []source.Sample) {
	c.findRuntimes(p)
	c.languages.further = c.languages.found.Read(c.runtimeView(p, samples))
}

func (c *copier) runtimeView(p *process, samples []source.Sample) *lang.Process {
	return &lang.Process{
		Arch:       c.arch,
		PID:        c.pid,
		Space:      p.space,
		Memory:     p,
		Live:       true,
		Threads:    samples,
		StackBytes: c.in.Options.StackBytes,
		Warn:       func(err error) { c.languages.warnings = append(c.languages.warnings, err) },
	}
}

// sourceOf returns the Source of the latest copy, whose threads are samples.
func (c *copier) sourceOf(samples []source.Sample) source.Source {
	if c.languages.further == nil {
		return &sampleList{samples}
	}
	return runtimes.Join(&sampleList{samples}, c.languages.further)
}

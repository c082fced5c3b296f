package jit

import (
	"math"
	"path"

	"example.com/unspool/internal/source"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

// A Target is a process at one moment, as a core or a stop shows it.
type Target struct {
	Space   *module.Space
	Memory  machine.Memory
	PerfMap []Place  // where its perf map may be, best first
	Files   []string // the paths that it has mapped, among which may be a jitdump
	Root    string   // where those lead

	LookBeside bool // a jitdump may also be beside the capture
}

// Code is all that a process has said about the code that it generated. The zero
// Code says nothing.
type Code struct {
	names     *PerfMap
	described []module.Mapping // in rising order of trust
}

// ReadCode reads the target's perf map, jitdump and list for GDB. If all its code
// has files, it reads nothing. It keeps no hold on the target's memory.
func ReadCode(in *source.Input, t Target) Code {
	if !hasAnonymousCode(t.Space) {
		return Code{}
	}
	c := Code{names: NewPerfMap(t.PerfMap...)}
	// Read it now, for the way into a container closes when its process exits.
	c.names.Poll(in.Warn)
	c.described = append(dumpedFunctions(in, t), registeredCode(in, t, c.names)...)
	return c
}

// Over returns space with names and unwind tables for its code that has no file.
func (c Code) Over(space *module.Space) *module.Space {
	if c.names == nil {
		return space
	}
	bare := space
	for m := range bare.All() {
		if m.Module == nil && m.Resolver == nil {
			m.Resolver = c.names
			space = space.Map(m)
		}
	}
	for _, m := range c.described {
		// Code that was freed may have left its address to a file, or to nothing.
		first, _ := bare.Find(m.Start)
		last, _ := bare.Find(m.End - 1)
		if isAnonymous(first) && isAnonymous(last) {
			m.Name = first.Name
			space = space.Map(m)
		}
	}
	return space
}

// isAnonymous reports whether m is code of a process that has no file. The page
// of x86-64's old system calls lies in the kernel's half, and does not count.
func isAnonymous(m module.Mapping) bool {
	return m.Module == nil && m.Start < m.End && m.Start <= math.MaxInt64
}

func hasAnonymousCode(space *module.Space) bool {
	for m := range space.All() {
		if isAnonymous(m) {
			return true
		}
	}
	return false
}

// dumpedFunctions returns the functions of the target's jitdumps that are still in
// its memory.
func dumpedFunctions(in *source.Input, t Target) (mappings []module.Mapping) {
	p := &stoppedProcess{t.Space}
	seen := map[string]bool{}
	for _, file := range t.Files {
		if !IsDump(file) || seen[file] || len(seen) == maxDumps {
			continue
		}
		seen[file] = true
		if err := p.replay(in, file, t); err != nil {
			in.Warn(err)
		}
	}
	for m := range p.space.All() {
		// A runtime buffers its log, which may thus lack the latest code at an address.
		f, ok := m.Resolver.(*function)
		if ok && !source.HoldsOtherCode(t.Memory, f.start, f.Code) {
			mappings = append(mappings, m)
		}
	}
	return mappings
}

// maxDumps bounds the jitdumps that are read for one process.
const maxDumps = 16

// A stoppedProcess is the Process and the Clock of a Target, to which all that a
// jitdump tells of has happened.
type stoppedProcess struct{ space *module.Space }

func (p *stoppedProcess) Find(addr uint64) (module.Mapping, bool) { return p.space.Find(addr) }
func (p *stoppedProcess) MapGenerated(m module.Mapping)           { p.space = p.space.Map(m) }
func (p *stoppedProcess) Convert(uint64, bool) (uint64, bool)     { return 0, true }

// replay maps the functions of a jitdump. One that is missing costs only names,
// which the perf map may have as well.
func (p *stoppedProcess) replay(in *source.Input, file string, t Target) error {
	places := []Place{{Root: t.Root, Path: file}}
	if t.LookBeside {
		places = append(places, Beside(in, path.Base(file)))
	}
	dump := OpenDump(file, places...)
	if dump == nil {
		return nil
	}
	defer dump.Close()
	return dump.Replay(func(int) Process { return p }, p, 0)
}

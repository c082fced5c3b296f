package perf

import (
	"example.com/unspool/internal/base/rangemap"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/jit"
	"example.com/unspool/internal/source/perf/perfdata"
	"example.com/unspool/internal/source/procmaps"
	"example.com/unspool/module"
)

// maxMappings limits the mappings of one process, with its generated functions.
const maxMappings = 1 << 22

// A process is a recorded process. It is a jit.Process.
type process struct {
	pid          int
	threadCount  int
	leaderExited bool // this process, or an earlier one with its ID, has ended
	idReused     bool // there has been an earlier one
	addressSpace
	perfMap perfMapState
	dump    *sharedDump // nil unless it has mapped or inherited a jitdump
}

// An addressSpace is what fork copies and exec discards. Its maps are immutable,
// so copying it costs nothing.
type addressSpace struct {
	space        *module.Space
	mappingCount int                    // about how many mappings space has
	generated    rangemap.Map[struct{}] // the parts of space that have no file
	revision     int                    // the files.revision that space agrees with

	program        string // the first file mapped
	launchedByPerf bool   // it is perf's own command, and so sees the files that perf sees
	hasDumpedCode  bool   // space holds the bytes of a jitdump's functions

	programCode      module.Mapping // the first mapping of program
	hasAnonymousCode bool           // space has code that a perf map may name
}

// reset starts a process anew, after a fork or an exec.
func (proc *process) reset(space addressSpace) {
	proc.closeDump()
	proc.perfMap = perfMapState{}
	proc.addressSpace = space
}

// mmap applies the record of a mapping. There is none for munmap, so a mapping
// stays until another is laid over it.
func (p *replay) mmap(proc *process, r *perfdata.Mmap) {
	m := module.Mapping{Start: r.Start, End: source.RangeEnd(r.Start, r.Len), Name: r.Path}
	if m.Start == m.End || (r.Restated && proc.hasFileOf(r)) {
		return
	}
	switch {
	case jit.IsDump(r.Path):
		p.openDump(proc, r)
	case !r.Exec:
		proc.mapData(m)
	case procmaps.IsFile(r.Path) || r.Path == source.VDSOName:
		m.Offset = r.Offset
		m.Module = p.files.module(r, proc.launchedByPerf)
		proc.mapFile(p.in.WithEmbeddedImage(m))
	default:
		proc.hasAnonymousCode = true
		proc.mapAnonymous(p.perfMapOf(proc).Describe(m))
	}
	if r.Exec && source.MayHoldMovedText(r.Path) {
		proc.restoreMovedText(m)
	}
	p.tasks.checkMappingLimit(proc)
}

// hasFileOf reports whether the process already has the file that r maps, at that place.
// Its module is then worth keeping, since the file may have been deleted after it was opened.
func (proc *process) hasFileOf(r *perfdata.Mmap) bool {
	old, _ := proc.space.Find(r.Start)
	return old.Module != nil && old.Name == r.Path && old.Start-old.Offset == r.Start-r.Offset
}

// restoreMovedText maps the program's file again if m lies within its code, which it
// has then moved. Where a library was, there may as well be generated code: the
// library may have been unloaded, and a recording has no bytes to compare.
func (proc *process) restoreMovedText(m module.Mapping) {
	const maxProgramSize = 4 << 30 // this spares opening the file for most mappings
	if m.Start-proc.programCode.Start >= maxProgramSize {
		return
	}
	if code, ok := source.LoadedCodeAt(proc.programCode, m.Start, m.End); ok {
		proc.mapFile(code)
	}
}

// mapData notes that m is not executable. A JIT compiler makes code writable while
// that code is on the stack, so only a file's mapping is taken to be gone.
func (proc *process) mapData(m module.Mapping) {
	if old, ok := proc.space.Find(m.Start); ok && old.Module != nil {
		proc.space = proc.space.Unmap(m.Start, min(m.End, old.End))
	}
}

func (proc *process) mapFile(m module.Mapping) {
	if proc.program == "" {
		proc.program, proc.programCode = m.Name, m
	}
	proc.put(m)
	proc.generated = proc.generated.Without(m.Start, m.End)
}

// mapAnonymous maps code that has no file, but only in the gaps between the
// generated code that is known to be there. The kernel reports a range anew
// whenever it grows or its protection changes.
func (proc *process) mapAnonymous(m module.Mapping) {
	// Go from the top down. Each gap ends where the last known range started.
	for end := m.End; end > m.Start; {
		var knownStart, knownEnd uint64
		if known := proc.generated.Below(end); known != nil {
			knownStart, knownEnd = known.Start, known.End
		}
		gap := m
		gap.Start, gap.End = max(m.Start, knownEnd), end
		if gap.Start < gap.End {
			proc.put(gap)
		}
		end = knownStart
	}
	proc.markGenerated(m)
}

// Find implements jit.Process.
func (proc *process) Find(addr uint64) (module.Mapping, bool) { return proc.space.Find(addr) }

// MapGenerated implements jit.Process.
func (proc *process) MapGenerated(m module.Mapping) {
	proc.put(m)
	if known := proc.generated.Find(m.Start); known == nil || known.End < m.End {
		proc.markGenerated(m)
	}
	if m.Resolver != nil {
		proc.hasDumpedCode = true
	}
}

func (proc *process) markGenerated(m module.Mapping) {
	proc.generated = proc.generated.With(rangemap.Entry[struct{}]{Start: m.Start, End: m.End})
}

// put lays m over the process's space, unless that is past its limit.
func (proc *process) put(m module.Mapping) {
	old, _ := proc.space.Find(m.Start)
	replacesOne := old.Start == m.Start && old.End == m.End
	if !replacesOne {
		proc.mappingCount++
	}
	if proc.mappingCount <= maxMappings {
		proc.space = proc.space.Map(m)
	}
}

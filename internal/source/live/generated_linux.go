package live

import (
	"math"
	"slices"

	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/jit"
	"example.com/unspool/internal/source/procmaps"
	"example.com/unspool/module"
)

// readGeneratedCode sets p.generated. That can be slow, so the process must not be
// stopped.
func (p *process) readGeneratedCode() {
	t := jit.Target{
		Space:   p.space,
		Memory:  p,
		PerfMap: []jit.Place{jit.LivePerfMapPlace(p.tid)},
		Root:    p.root,
	}
	for _, row := range p.rows {
		t.Files = append(t.Files, recordedPath(row))
	}
	p.generated = jit.ReadCode(p.in, t)
}

// movedText returns the mappings of files' code that the process has moved to
// anonymous memory.
func (p *process) movedText(moduleOf func(procmaps.Row) *module.Module) (mappings []module.Mapping) {
	mayBeMoved := func(row procmaps.Row) bool {
		isOfKernel := row.Path == source.VDSOName || row.Start > math.MaxInt64
		return row.Executable() && !isOfKernel && source.MayHoldMovedText(row.Path)
	}
	if !slices.ContainsFunc(p.rows, mayBeMoved) {
		return nil
	}
	finder := source.MovedTextFinder{Memory: p}
	for _, row := range p.rows {
		if !source.MayHoldMovedText(row.Path) {
			finder.Files = append(finder.Files, source.MappedFile{
				Mapping: module.Mapping{Start: row.Start, End: row.End, Offset: row.Offset, Name: row.Path},
				Module:  func() *module.Module { return moduleOf(row) },
			})
		}
	}
	for _, row := range p.rows {
		if mayBeMoved(row) {
			mappings = finder.Append(mappings, row.Start, row.End)
		}
	}
	return mappings
}

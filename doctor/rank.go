package doctor

import (
	"cmp"
	"slices"

	"example.com/unspool/internal/stacks"
)

// A cause is a problem and where it lies: in a module, in a mapping that has none, or
// in neither.
type cause struct {
	problem Problem
	module  *seenModule
	mapping string

	// These choose among the remedies of a problem, and are zero for the others.
	process *process
	copyEnd copyEnd
	inGo    bool
}

// A tally is the harm that one cause has done.
type tally struct {
	stacks    int
	frames    int
	lastStack int // the latest stack that was counted, numbered from 1
}

// tallyOf returns the tally of a problem at site, which is nil for a problem of
// the capture.
func (d *diagnosis) tallyOf(p Problem, site *stacks.Site) *tally {
	c := cause{problem: p}
	if site != nil {
		if site.Module != nil {
			c.module = d.noteModule(&site.Mapping)
		} else {
			c.mapping = site.Mapping.Name
		}
	}
	switch p {
	case NoJITSymbols, NoJITUnwinding, InterpretedFrames:
		c.process = d.generator()
	case ShortStackCopy:
		c.copyEnd = d.whyCopyEnds()
	case OtherStack:
		// The site shows the language, but its module is not at fault.
		c.inGo = c.module != nil && c.module.exam().isGo
		c.module, c.mapping = nil, ""
	}
	t := d.tallies[c]
	if t == nil {
		t = new(tally)
		d.tallies[c] = t
	}
	return t
}

// blame counts the current stack against a problem, at most once.
func (d *diagnosis) blame(p Problem, site *stacks.Site) {
	t := d.tallyOf(p, site)
	if t.lastStack != d.report.Stacks {
		t.lastStack = d.report.Stacks
		t.stacks++
	}
}

// rankFindings returns Report.Weakest. Causes that read the same, such as one file
// in two processes, become one Finding.
func (d *diagnosis) rankFindings() []Finding {
	var ranked []Finding
	indexOf := map[Finding]int{}
	for c, t := range d.tallies {
		if c.problem == InterpretedFrames && c.process.namesInterpreted {
			continue // the flag is in use, and these are the few frames that it does not reach
		}
		if (c.problem == PythonFrames && d.namesPython) || (c.problem == Goroutines && d.hasGoroutines) {
			continue // likewise
		}
		f := c.finding(d.practice)
		if _, listed := indexOf[f]; !listed {
			indexOf[f] = len(ranked)
			ranked = append(ranked, f)
		}
		ranked[indexOf[f]].Stacks += t.stacks
		ranked[indexOf[f]].Frames += t.frames
	}
	slices.SortFunc(ranked, func(a, b Finding) int {
		return cmp.Or(
			cmp.Compare(tier(a), tier(b)),
			cmp.Compare(d.harm(b), d.harm(a)),
			cmp.Compare(b.Stacks, a.Stacks),
			// The rest only makes the order deterministic.
			cmp.Compare(a.Module, b.Module),
			cmp.Compare(a.Problem, b.Problem),
			cmp.Compare(a.Remedy, b.Remedy),
			cmp.Compare(a.Detail, b.Detail),
		)
	})
	return ranked
}

// harm is the share of stacks broken or of frames unnamed, whichever is larger.
func (d *diagnosis) harm(f Finding) float64 {
	broken := float64(f.Stacks) / float64(d.report.Stacks)
	unnamed := float64(f.Frames) / float64(max(d.report.Frames, 1))
	return max(broken, unnamed)
}

// tier puts last what any walk by frame pointer suffers, whatever the user
// builds. It touches most stacks, and would hide the module that can be fixed.
// So would Python's frames, which every capture of Python lacks until they are asked for.
func tier(f Finding) int {
	inCLibrary := f.Problem == NoFramePointers && isCLibrary(f.Module)
	if inCLibrary || f.Problem == TooFewMethods || f.Problem == PythonFrames {
		return 1
	}
	return 0
}

// finding puts c into words.
func (c cause) finding(how practice) Finding {
	if c.module != nil && c.process == nil {
		e := c.module.exam()
		if c.problem == NoSymbols && e.debugErr != nil {
			return e.advise(BadDebugFile, how) // that is why the names are missing
		}
		return e.advise(c.problem, how)
	}
	f := Finding{Problem: c.problem, Module: c.mapping}
	if c.module != nil {
		f.Module = c.module.exam().Name
	}
	f.Detail, f.Remedy = c.explain(how)
	return f
}

// explain covers the problems that no module's build explains.
func (c cause) explain(how practice) (detail, remedy string) {
	switch c.problem {
	case NoJITSymbols:
		return c.process.explainNames()
	case NoJITUnwinding:
		return c.process.explainUnwinding()
	case InterpretedFrames:
		return c.process.explainInterpreted()
	case Goroutines:
		return explainGoroutines()
	case PythonFrames:
		return how.explainPython()
	case ShortStackCopy:
		return c.copyEnd.explain()
	case UnmappedCode:
		return how.explainUnmapped()
	case OtherStack:
		return how.explainOtherStack(c.inGo)
	}
	return explainCaptureProblem(c.problem)
}

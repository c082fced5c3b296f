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
		f := c.finding()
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
func tier(f Finding) int {
	inCLibrary := f.Problem == NoFramePointers && isCLibrary(f.Module)
	if inCLibrary || f.Problem == TooFewMethods {
		return 1
	}
	return 0
}

// finding puts c into words.
func (c cause) finding() Finding {
	if c.module == nil {
		f := Finding{Problem: c.problem, Module: c.mapping}
		f.Detail, f.Remedy = explainCaptureProblem(c.problem)
		return f
	}
	e := c.module.exam()
	if c.problem == NoSymbols && e.debugErr != nil {
		return e.advise(BadDebugFile) // that is why the names are missing
	}
	return e.advise(c.problem)
}

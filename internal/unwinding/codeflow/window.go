package codeflow

import (
	"cmp"
	"slices"

	"example.com/unspool/machine"
)

// Code with no file is analysed a window at a time. Two things outside the window bear on
// the rules within: the millicode that it calls, and the code that it jumps to. Only
// that shows this to be a function with a tail call, and not a block of the one before:
//
//	ret
//	ldr x0, [x0, #64]
//	b   fflush@plt

const (
	// farReach is how much is read at a target outside the window. libgcc's routines that
	// save and restore registers lie together, within this of any one.
	farReach = 256
	// maxFarJumps limits the targets of jumps that are read.
	maxFarJumps = 512
)

// WithFarTargets returns window together with the code outside it that bears on its
// rules. read returns what there is of [start, end).
func WithFarTargets(arch machine.Arch, window Text, read func(start, end uint64) Text) []Text {
	texts := []Text{window}
	a := architectureOf(arch)
	if a == nil {
		return texts
	}
	for _, b := range joinOverlaps(farTargets(a, window)) {
		if b.Start < window.Addr {
			texts = append(texts, read(b.Start, min(b.End, window.Addr)))
		}
		if b.End > window.end() {
			texts = append(texts, read(max(b.Start, window.end()), b.End))
		}
	}
	return texts
}

// farTargets returns the stretches of code to read for a window, in no order.
func farTargets(a *architecture, window Text) (stretches []Bounds) {
	var x index
	x.scan(a, []Text{window})
	var targets []uint64
	for _, j := range x.jumps {
		if j.to < window.Addr || j.to >= window.end() {
			targets = append(targets, j.to)
		}
	}
	slices.Sort(targets)
	targets = slices.Compact(targets)
	for _, to := range targets[:min(len(targets), maxFarJumps)] {
		stretches = append(stretches, Bounds{Start: to, End: to + farReach})
	}
	for _, routine := range x.millicode {
		stretches = append(stretches, Bounds{Start: routine - min(routine, farReach), End: routine + farReach})
	}
	return stretches
}

// joinOverlaps sorts stretches, and makes one of those that overlap or touch.
func joinOverlaps(stretches []Bounds) (joined []Bounds) {
	slices.SortFunc(stretches, func(a, b Bounds) int { return cmp.Compare(a.Start, b.Start) })
	for _, b := range stretches {
		if last := len(joined) - 1; last >= 0 && b.Start <= joined[last].End {
			joined[last].End = max(joined[last].End, b.End)
		} else {
			joined = append(joined, b)
		}
	}
	return joined
}

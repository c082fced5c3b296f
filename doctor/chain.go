package doctor

import "example.com/unspool/internal/stacks"

// A chain is a stack that the kernel walked, nearly always by frame pointer. It does
// not say why it ended, so it is judged by the functions on it.

// blameChain blames each function on a chain that keeps no frame pointer, since the
// chain then lacks that function's caller.
func (d *diagnosis) blameChain(sites []*stacks.Site) {
	sites = withoutStrays(sites)
	for _, site := range sites[:countOwnFrames(sites)] {
		if d.lacksFramePointer(site) {
			d.blame(NoFramePointers, site)
		}
	}
	if site := d.findBreak(sites); site != nil {
		d.blame(NoFramePointers, site)
	}
}

// withoutStrays drops the unmapped addresses at which a chain ends: those are
// what a walk reads once the frame pointer register holds something else.
func withoutStrays(sites []*stacks.Site) []*stacks.Site {
	for len(sites) > 0 && whyUnnamed(sites[len(sites)-1]) == UnmappedCode {
		sites = sites[:len(sites)-1]
	}
	return sites
}

// findBreak returns the site at which a chain stopped for want of a frame pointer, or nil.
func (d *diagnosis) findBreak(sites []*stacks.Site) *stacks.Site {
	if len(sites) == 0 {
		return nil
	}
	last := sites[len(sites)-1]
	if last.Module == nil || isKernel(last) || mayBeOutermost(last) {
		return nil
	}
	if d.lacksFramePointer(last) {
		return last
	}
	// A leaf needs no frame pointer, and the caller that lacked one is not on the
	// chain. So an interrupted function is judged by its module as well.
	if last.Exact && d.examOf(last).FramePointers.below(enoughFramePointers) {
		return last
	}
	return nil
}

// lacksFramePointer reports whether the function at site has a frame and no pointer to it.
func (d *diagnosis) lacksFramePointer(site *stacks.Site) bool {
	if site.Module == nil || !site.HasELFAddr || isKernel(site) {
		return false
	}
	addr := site.ELFAddr
	if !site.Exact {
		addr-- // a return address may lie just past its function
	}
	return d.examOf(site).functions.at(addr).frame == withoutFramePointer
}

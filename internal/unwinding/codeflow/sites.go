package codeflow

import (
	"cmp"
	"slices"

	"example.com/unspool/internal/unwinding/insn"
	"example.com/unspool/machine"
)

// maxSites is how many states are remembered of one frame.
const maxSites = 6

// A site stands for the calls, or the indirect jumps, that a frame makes in one
// state. Landing pads are entered from the former and cases from the latter.
type site struct {
	state
	dispatch bool
	count    int
}

type frameSites struct {
	sites    []*site // likeliest first
	variable bool    // the frame's size is not fixed
}

// general returns what s says of the frame. The rest is true of the ways seen so
// far, which may not be all.
func (s state) general() *state {
	for r, v := range s.regs[:insn.Temp] {
		if !s.onStack(v) && (v.kind != relative || v.off != 0 || !s.kept.Has(machine.Reg(v.reg))) {
			s.regs[r] = value{}
		}
	}
	s.regs[insn.Temp] = value{}
	return &s
}

// frameKey returns the key of a frame in u.frames. A whole function has one.
func (u *unit) frameKey(opened uint64) uint64 {
	if u.Whole {
		return 1
	}
	return opened
}

func (u *unit) noteSite(n *node, first bool) {
	_, fixed := n.out.target(&n.Effect)
	dispatch := n.Flow == insn.Jump && !fixed
	if n.Flow != insn.Call && !dispatch || n.out.outermost || n.out.impossible() {
		return
	}
	key := u.frameKey(n.out.opened)
	f := u.frames[key]
	if f == nil {
		f = &frameSites{}
		u.frames[key] = f
	}
	f.variable = f.variable || !n.out.sp().known()
	i := slices.IndexFunc(f.sites, func(s *site) bool { return s.dispatch == dispatch && s.absorb(n.out) })
	if i < 0 {
		f.sites = append(f.sites[:min(len(f.sites), maxSites-1)], &site{state: *n.out, dispatch: dispatch})
		i = len(f.sites) - 1
	}
	if first {
		f.sites[i].count++
	}
	slices.SortStableFunc(f.sites, func(a, b *site) int { return cmp.Compare(b.rank(), a.rank()) })
}

// absorb joins t into s, if they are the same frame.
func (s *site) absorb(t *state) bool {
	joined := s.state
	if joined.join(t); !s.fits(t) || joined.impossible() {
		return false
	}
	s.state = joined
	return true
}

func (s *site) rank() int {
	if s.dispatch {
		return maxUnitSize + s.count
	}
	return s.count
}

// sitesNear returns the sites of the frame that the ith instruction is likely to
// belong to: that of the nearest settled code before it.
func (u *unit) sitesNear(i int) []*site {
	var opened uint64
	for ; !u.Whole && opened == 0; *u.work-- {
		if i--; i < 0 || u.swept[i].entry && u.swept[i].opened == 0 {
			return nil
		}
		opened = u.swept[i].opened
	}
	if f := u.frames[u.frameKey(opened)]; f != nil {
		return slices.Clone(f.sites)
	}
	return nil
}

// inFrame reports whether the ith instruction lies amid a frame that has a switch.
func (u *unit) inFrame(i int, sites []*site) bool {
	if len(sites) == 0 || !sites[0].dispatch {
		return false
	}
	for ; !u.Whole && !u.swept[i].settled; *u.work-- {
		if i++; i == len(u.swept) {
			return false
		}
	}
	return u.Whole || u.swept[i].opened == sites[0].opened
}

// passesOnStack reports whether a call is made with more on the stack than
// others from its frame.
func (u *unit) passesOnStack(s *state) bool {
	f := u.frames[u.frameKey(s.opened)]
	return f != nil && slices.ContainsFunc(f.sites, func(t *site) bool {
		return t.opened == s.opened && t.sp().sameBase(s.sp()) && t.sp().off > s.sp().off
	})
}

package tailcall

import (
	"slices"

	"example.com/unspool/module"
)

// Limits on one search. What lies beyond them counts as unknown.
const (
	maxFunctions = 256
	maxJumps     = 4096
)

// A search builds the graph of the jumps that may follow one call.
type search struct {
	finder *Finder
	space  *module.Space
	goal   loaded // the entry of the callee

	// The nodes are the functions that have been reached, and the edges their jumps.
	nodes   []node
	numbers map[place]int // positions in nodes
	jumps   int
}

type node struct {
	entry loaded
	edges []edge
}

// An edge is a jump with all that it may lead to.
type edge struct {
	from int   // a position in nodes
	jump Jump  // zero for the way out of a function that DWARF does not show
	to   []int // positions in nodes
	// arrives says that it is known to lead to the goal, or to code of the goal's
	// module that cannot be followed. MayArrive says only that nothing rules that out.
	arrives, mayArrive bool
}

// run returns what lies on every path from a call to the goal, in order.
func (s *search) run(caller loaded, called target) (shared []Jump) {
	if s.isGoal(caller, called) {
		return nil // The call itself is a path, and it has no jumps.
	}
	first := s.edgeTo(caller, called)
	if first.mayArrive {
		return nil
	}
	for n := 0; n < len(s.nodes); n++ {
		edges := s.edgesOf(s.nodes[n].entry)
		for i := range edges {
			edges[i].from = n
		}
		s.nodes[n].edges = edges
	}
	// Without a path that is known, the frames may not be caller and callee at all.
	path, _ := s.findPath(&first, func(*edge) bool { return false }, func(e *edge) bool { return e.arrives })
	for _, e := range path {
		switch {
		case e.jump == Jump{}:
		case s.isUnavoidable(&first, func(other *edge) bool { return other == e }):
			shared = append(shared, e.jump)
		case s.isUnavoidable(&first, func(other *edge) bool { return other.from == e.from }):
			entry := s.nodes[e.from].entry
			shared = append(shared, Jump{PC: entry.process(entry.addr), Exact: true, IsOneOfSeveral: true})
		}
	}
	return shared
}

// isUnavoidable reports whether every path that may reach the goal has one of some edges.
func (s *search) isUnavoidable(first *edge, isAmong func(*edge) bool) bool {
	_, found := s.findPath(first, isAmong, func(e *edge) bool { return e.mayArrive })
	return !found
}

// isGoal reports whether t may be the goal itself. It opens no other module.
func (s *search) isGoal(from loaded, t target) bool {
	if t.name == "" {
		return place{from.module, t.addr} == s.goal.place
	}
	return slices.ContainsFunc(s.finder.definedIn(s.goal.module, t.name), func(d definition) bool {
		return d.Addr == s.goal.addr
	})
}

// edgesOf returns the ways out of the function at entry.
func (s *search) edgesOf(entry loaded) (edges []edge) {
	fn := s.finder.functionAt(entry.place)
	s.jumps += len(fn.jumps)
	if s.jumps > maxJumps {
		return []edge{{mayArrive: true}}
	}
	for _, j := range fn.jumps {
		e := s.edgeTo(entry, j.target)
		e.jump = Jump{PC: entry.process(j.pc), Exact: j.exact}
		edges = append(edges, e)
	}
	if !fn.isComplete {
		// A library without DWARF is the rule, as with a jump to free that ends in _int_free.
		edges = append(edges, edge{arrives: !fn.isDescribed && entry.module == s.goal.module, mayArrive: true})
	}
	return edges
}

// edgeTo returns an edge to what a call or jump in from names.
func (s *search) edgeTo(from loaded, t target) (e edge) {
	if t.name == "" && !t.isUnknown() {
		from.addr = t.addr
		s.link(&e, from)
		return e
	}
	// The order in which the dynamic linker searched is not known, so each definition
	// may be the one.
	found := false
	for m := range s.space.All() {
		if m.Module == nil || t.isUnknown() {
			continue
		}
		for _, d := range s.finder.definedIn(m.Module, t.name) {
			if !d.IsGlobal && m.Module != from.module {
				continue
			}
			entry, ok := loadedIn(m, d)
			if !ok {
				continue
			}
			found = true
			if d.IsIFunc {
				e.arrives = e.arrives || m.Module == s.goal.module
				e.mayArrive = true
			} else {
				s.link(&e, entry)
			}
		}
	}
	e.mayArrive = e.mayArrive || !found
	return e
}

// link adds the function at entry to what e may lead to.
func (s *search) link(e *edge, entry loaded) {
	if entry.place == s.goal.place {
		e.arrives, e.mayArrive = true, true
		return
	}
	number, known := s.numbers[entry.place]
	if !known {
		if len(s.nodes) == maxFunctions {
			e.mayArrive = true
			return
		}
		number = len(s.nodes)
		s.numbers[entry.place] = number
		s.nodes = append(s.nodes, node{entry: entry})
	}
	e.to = append(e.to, number)
}

// findPath returns the edges after first of a shortest path that ends in one which
// isLast accepts, and has none that isAvoided does.
func (s *search) findPath(first *edge, isAvoided, isLast func(*edge) bool) (path []*edge, found bool) {
	type step struct {
		edge     *edge
		previous int // position in queue
	}
	queue := []step{{edge: first}}
	visited := make([]bool, len(s.nodes))
	for at := 0; at < len(queue); at++ {
		if isLast(queue[at].edge) {
			for ; at > 0; at = queue[at].previous {
				path = append(path, queue[at].edge)
			}
			slices.Reverse(path)
			return path, true
		}
		for _, number := range queue[at].edge.to {
			if visited[number] {
				continue
			}
			visited[number] = true
			for i := range s.nodes[number].edges {
				if e := &s.nodes[number].edges[i]; !isAvoided(e) {
					queue = append(queue, step{edge: e, previous: at})
				}
			}
		}
	}
	return nil, false
}

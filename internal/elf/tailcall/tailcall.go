// Package tailcall finds the functions that lay between a caller and its callee, and
// left no frame because each ended in a jump to the next.
//
// The caller's call names a function. DWARF's call sites say where that one may jump
// to, and so on, through any module. That makes a graph in which each path to the
// callee is a chain that may have run. Only what all paths share is given.
//
// A jump through a pointer, and a function of which it is not known that all its jumps
// are listed, could lead anywhere. So each counts as a path to the callee.
package tailcall

import (
	"slices"

	"example.com/unspool/module"
)

// maxRemembered bounds each of a Finder's tables. A full one is emptied.
const maxRemembered = 1 << 17

// A Jump is a tail call that was made.
type Jump struct {
	// PC is a process address: that of the instruction if Exact is set, and otherwise
	// the one after it, like a return address.
	PC    uint64
	Exact bool
	// IsOneOfSeveral says that the function is certain, but not which of its jumps it
	// left by. PC is then its entry.
	IsOneOfSeveral bool
}

// A Finder remembers what it has worked out. It is for one goroutine, and the zero
// value is ready to use.
type Finder struct {
	chains      memo[gap, []Jump]
	calls       memo[place, target]
	functions   memo[place, *function]
	definitions memo[binding, []definition]
}

// A gap is two neighbouring machine frames.
type gap struct {
	space              *module.Space
	callee, returnAddr uint64
}

// A memo is a bounded table of answers.
type memo[K comparable, V any] map[K]V

func (m *memo[K, V]) get(key K, find func() V) V {
	value, known := (*m)[key]
	if known {
		return value
	}
	value = find()
	if *m == nil || len(*m) >= maxRemembered {
		*m = memo[K, V]{}
	}
	(*m)[key] = value
	return value
}

// Between returns the jumps, the latest first, by which the call before returnAddr
// came to the function that holds the address callee. They must not be changed.
func (f *Finder) Between(space *module.Space, callee, returnAddr uint64) []Jump {
	return f.chains.get(gap{space, callee, returnAddr}, func() []Jump {
		caller, ok := locate(space, returnAddr-1)
		if !ok {
			return nil
		}
		// Most calls that cannot be followed end here, before the callee is looked at.
		called := f.calledAt(caller)
		goal, ok := locate(space, callee)
		if called.isUnknown() || !ok {
			return nil
		}
		goal.addr, ok = entryOf(goal.place)
		if !ok {
			return nil
		}
		if entry := goal.process(goal.addr); entry != callee {
			return f.Between(space, entry, returnAddr) // All of a function's addresses share this.
		}
		s := search{finder: f, space: space, goal: goal, numbers: map[place]int{}}
		jumps := s.run(caller, called)
		slices.Reverse(jumps)
		return jumps
	})
}

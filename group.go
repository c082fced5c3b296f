package unspool

import (
	"example.com/unspool/cause"
	"example.com/unspool/internal/stacks"
)

// A Group says what a Stack from a [Grouper] stands for.
type Group struct {
	Count   int      // how many stacks were alike
	Members []Member // whose they were, each once, in the order in which they came
}

// A Member is one thread or goroutine of a Group.
type Member struct {
	TID       int
	Name      string
	WaitsFor  *cause.Wait // threads with one stack may each wait for another mutex
	Goroutine uint64      // its ID, in a group of goroutines
}

// A Grouper folds stacks that are alike, as the threads of a pool are. Stacks are
// alike if they have the same frames and end for the same reason, and goroutines if
// they also have the same state, wait reason and creator. One that has
// crashed or has a Message stays alone. The zero value is ready to use.
type Grouper struct {
	grouper stacks.Grouper
}

// Add counts s in its group. It does not keep s, which may be reused at once.
func (g *Grouper) Add(s *Stack) { g.grouper.Add(s.internal()) }

// Stacks returns each distinct stack once, with its Group: any that crashed first, and
// then the rarest first. Each is the first of its kind that was added, with the
// Weight of them all. The first stack of a process has its Command. A later Add may
// change them.
func (g *Grouper) Stacks() []*Stack {
	var all []*Stack
	for _, s := range g.grouper.Stacks() {
		all = append(all, publicStack(s))
	}
	return all
}

// Crashed reports whether the thread took a signal that dumps core, or is handling one.
func (s *Stack) Crashed() bool { return s.internal().Crashed() }

package stacks

import (
	"cmp"
	"encoding/binary"
	"slices"

	"example.com/unspool/cause"
	"example.com/unspool/internal/source"
)

// A Group is the root package's type of that name.
type Group struct {
	Count   int
	Members []Member
}

// A Member is the root package's type of that name.
type Member struct {
	TID       int
	Name      string
	WaitsFor  *cause.Wait
	Goroutine uint64
}

// Crashed is the root package's method of that name.
func (s *Stack) Crashed() bool { return s.Fault != nil || source.DumpsCore(s.Signal) }

// A Grouper is the inside of the root package's type of that name.
type Grouper struct {
	groups []*Stack
	byKey  map[string]*Stack
	listed map[membership]bool
	key    []byte // reused
}

// A membership keeps a thread that a profile samples again and again from being listed twice.
type membership struct {
	group  *Group
	member Member
}

// Add counts s in its group.
func (g *Grouper) Add(s *Stack) {
	if g.byKey == nil {
		g.byKey = map[string]*Stack{}
		g.listed = map[membership]bool{}
	}
	g.key = appendGroupKey(g.key[:0], s)
	staysAlone := s.Crashed() || s.Message != ""
	first := g.byKey[string(g.key)]
	if first == nil || staysAlone {
		first = startGroup(s)
		g.groups = append(g.groups, first)
		if !staysAlone {
			g.byKey[string(g.key)] = first
		}
	} else {
		first.Weight += s.Weight
	}
	group := first.Group
	group.Count++
	member := Member{TID: s.TID, Name: s.Name, WaitsFor: s.WaitsFor, Goroutine: s.goroutineID()}
	if key := (membership{group, member}); !g.listed[key] {
		g.listed[key] = true
		group.Members = append(group.Members, member)
	}
}

// startGroup returns a copy of s with an empty Group. Of a Stack's memory, a Tracer
// reuses only that of the frames.
func startGroup(s *Stack) *Stack {
	first := *s
	first.Frames = slices.Clone(s.Frames)
	first.Group = &Group{}
	return &first
}

// appendGroupKey appends what stacks that are alike have in common. A frame is known
// by its place in a file where it has one, so that processes can share a group.
func appendGroupKey(key []byte, s *Stack) []byte {
	key = appendText(key, s.Event)
	key = append(key, byte(s.End.Reason))
	key = appendGoroutineKey(key, s)
	key = binary.AppendUvarint(key, uint64(s.GuessedFrames()))
	for i := range s.Frames {
		f := &s.Frames[i]
		addr := f.PC
		if f.HasFileOffset {
			addr = f.FileOffset
		}
		key = binary.AppendUvarint(key, addr)
		key = appendText(key, f.Module)
		key = appendText(key, string(f.BuildID))
		// An interpreter runs many functions and lines at one address.
		key = appendText(key, f.Function)
		key = appendText(key, f.File)
		key = binary.AppendVarint(key, int64(f.Line))
	}
	return key
}

func appendText(key []byte, text string) []byte {
	return append(binary.AppendUvarint(key, uint64(len(text))), text...)
}

// Stacks returns the first stack of each group, in the order in which to show them.
func (g *Grouper) Stacks() []*Stack {
	rank := func(s *Stack) int {
		if s.Crashed() {
			return 0
		}
		return s.Group.Count
	}
	sorted := slices.SortedStableFunc(slices.Values(g.groups), func(a, b *Stack) int { return cmp.Compare(rank(a), rank(b)) })
	moveCommandsFirst(sorted)
	return sorted
}

// moveCommandsFirst gives each process's command line to the first of its stacks.
func moveCommandsFirst(all []*Stack) {
	firstOf := map[int]*Stack{}
	for _, s := range all {
		first := firstOf[s.PID]
		switch {
		case first == nil:
			firstOf[s.PID] = s
		case first.Command == nil:
			first.Command, s.Command = s.Command, nil
		}
	}
}

package rangemap

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// onlyIn returns the entries of a that b lacks.
func onlyIn(a, b Map[int]) (entries []Entry[int]) {
	for e := range a.All() {
		if other := b.Find(e.Start); other == nil || *other != *e {
			entries = append(entries, *e)
		}
	}
	return entries
}

func TestDiff(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	versions := []Map[int]{{}}
	for range 500 {
		m := versions[len(versions)-1]
		start := random.Uint64N(2000)
		end := start + random.Uint64N(20)
		if random.IntN(4) == 0 {
			m = m.Without(start, end)
		} else {
			m = m.With(Entry[int]{start, end, new(int)})
		}
		versions = append(versions, m)
		earlier := versions[random.IntN(len(versions))]
		removed, added := Diff(earlier, m)
		if !slices.Equal(removed, onlyIn(earlier, m)) || !slices.Equal(added, onlyIn(m, earlier)) {
			t.Fatalf("version %d: removed %v and added %v", len(versions), removed, added)
		}
	}
}

package symtab

import (
	"debug/elf"
	"strings"
)

// maxRanked is the most aliases that a lookup chooses from. A longer run of
// them, as identical code folding makes, is settled when the table is built.
const maxRanked = 16

// A rank orders the names of one function. The lowest is the one that a
// programmer would have called.
type rank struct {
	penalty int // a sum of the penalties below
	name    string
}

// What counts against a name. Each penalty outweighs all those before it together.
const (
	weakPenalty       = 1 << 0
	oldVersionPenalty = 1 << 1
	underscorePenalty = 1 << 2 // for each leading one, up to maxUnderscores
	localPenalty      = 1 << 5
	ifuncPenalty      = 1 << 6 // the code at an IFUNC's address is really its resolver
	labelPenalty      = 1 << 7

	maxUnderscores = 7
)

func (r record) rank() rank {
	name, namedAsOld := cutVersion(r.rawName(headBytes))
	underscores := len(name) - len(strings.TrimLeft(name, "_"))
	penalty := min(underscores, maxUnderscores) * underscorePenalty
	switch r.kind() {
	case elf.STT_NOTYPE:
		penalty += labelPenalty
	case elf.STT_GNU_IFUNC:
		penalty += ifuncPenalty
	}
	switch r.binding() {
	case elf.STB_LOCAL:
		penalty += localPenalty
	case elf.STB_WEAK:
		penalty += weakPenalty
	}
	if namedAsOld || r.hasOldVersion() {
		penalty += oldVersionPenalty
	}
	return rank{penalty: penalty, name: name}
}

// before breaks ties by the shorter name (open, not open64) and then by the
// alphabet, so that the order of the table does not matter.
func (a rank) before(b rank) bool {
	if a.penalty != b.penalty {
		return a.penalty < b.penalty
	}
	if len(a.name) != len(b.name) {
		return len(a.name) < len(b.name)
	}
	return a.name < b.name
}

// asPublicAs disregards versions, weakness and spelling.
func (a rank) asPublicAs(b rank) bool {
	const disregarded = weakPenalty | oldVersionPenalty
	return a.penalty&^disregarded <= b.penalty&^disregarded
}

// mostPublic returns the index of the best of some aliases.
func (t *Table) mostPublic(aliases []entry) int {
	if len(aliases) == 1 {
		return 0 // the usual case reads no name
	}
	best := 0
	bestRank := t.tables.at(aliases[0].symbol).rank()
	for i := 1; i < len(aliases); i++ {
		if r := t.tables.at(aliases[i].symbol).rank(); r.before(bestRank) {
			best, bestRank = i, r
		}
	}
	return best
}

// settleLongRuns moves the best of each long run of aliases to its end, where
// a lookup will see it.
func (t *Table) settleLongRuns() {
	rest := t.entries
	for len(rest) > 0 {
		n := 1
		for n < len(rest) && rest[n].isAliasOf(rest[0]) {
			n++
		}
		if n > maxRanked {
			best := t.mostPublic(rest[:n])
			rest[best], rest[n-1] = rest[n-1], rest[best]
		}
		rest = rest[n:]
	}
}

// chooseAlias picks from the run of aliases that ends at entry last: the one
// called preferred if it is as public as any, else the most public.
func (t *Table) chooseAlias(last int, preferred string) record {
	e := t.entries[last]
	first := last
	earliest := max(last+1-maxRanked, 0)
	for first > earliest && e.isAliasOf(t.entries[first-1]) {
		first--
	}
	ranked := t.entries[first : last+1]
	best := t.tables.at(ranked[t.mostPublic(ranked)].symbol)
	if preferred == "" || len(ranked) == 1 {
		return best
	}
	// The preferred name may be anywhere in a long run, not only among the ranked.
	for i := last; i >= 0 && e.isAliasOf(t.entries[i]); i-- {
		r := t.tables.at(t.entries[i].symbol)
		if r.isNamed(preferred) && r.rank().asPublicAs(best.rank()) {
			return r
		}
	}
	return best
}

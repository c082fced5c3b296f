package doctor

import (
	"cmp"
	"math"
	"slices"
)

// A span is the ELF addresses [start, end).
type span struct{ start, end uint64 }

func (s span) has(addr uint64) bool { return s.start <= addr && addr < s.end }

// size is capped, so that a damaged header cannot overflow a sum of sizes.
func (s span) size() int { return int(min(s.end-s.start, math.MaxInt32)) }

// gapTo returns how many bytes lie between s and a span that starts no earlier.
func (s span) gapTo(next span) uint64 { return next.start - min(next.start, s.end) }

// merge sorts spans in place, and joins those that are at most gap bytes apart.
func merge(spans []span, gap uint64) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var merged []span
	for _, s := range spans {
		if s.end <= s.start {
			continue
		}
		last := len(merged) - 1
		if last >= 0 && merged[last].gapTo(s) <= gap {
			merged[last].end = max(merged[last].end, s.end)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// firstEndingAfter returns the index of the first of the merged spans that ends after addr.
func firstEndingAfter(merged []span, addr uint64) int {
	i, _ := slices.BinarySearchFunc(merged, addr, func(s span, addr uint64) int {
		if s.end <= addr {
			return -1
		}
		return 1
	})
	return i
}

// covers reports whether one of the merged spans holds addr.
func covers(merged []span, addr uint64) bool {
	i := firstEndingAfter(merged, addr)
	return i < len(merged) && merged[i].has(addr)
}

// coverage returns how many bytes of code lie in covered. Both must be merged.
func coverage(code, covered []span) (s Share) {
	for _, c := range code {
		c.end = c.start + uint64(c.size())
		s.Of += c.size()
		for _, t := range covered[firstEndingAfter(covered, c.start):] {
			if t.start >= c.end {
				break
			}
			s.Have += int(min(t.end, c.end) - max(t.start, c.start))
		}
	}
	return s
}

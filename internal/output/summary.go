package output

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"example.com/unspool/internal/base/plural"
	"example.com/unspool/unwind"
)

// Summary says in a line how many stacks were complete, and the main reasons
// for the rest: "5,000 stacks: 96.2% complete, 3.8% truncated".
func Summary(ends map[unwind.Reason]int) string {
	const maxReasons = 4
	total := 0
	for _, n := range ends {
		total += n
	}
	if total == 0 {
		return "no stacks"
	}
	reasons := slices.SortedFunc(maps.Keys(ends), func(a, b unwind.Reason) int {
		return cmp.Or(cmp.Compare(ends[b], ends[a]), cmp.Compare(a, b))
	})
	reasons = slices.DeleteFunc(reasons, func(r unwind.Reason) bool { return r == unwind.Complete })

	parts := []string{plural.Percent(ends[unwind.Complete], total) + " complete"}
	rest := total - ends[unwind.Complete]
	for _, r := range reasons[:min(len(reasons), maxReasons)] {
		parts = append(parts, plural.Percent(ends[r], total)+" "+r.String())
		rest -= ends[r]
	}
	if rest > 0 {
		parts = append(parts, plural.Percent(rest, total)+" other")
	}
	return plural.Count(total, "stack") + ": " + strings.Join(parts, ", ")
}

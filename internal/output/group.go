package output

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/unspool/cause"
	"example.com/unspool/internal/base/plural"
	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/output/ansi"
	"example.com/unspool/internal/output/jsonfield"
	"example.com/unspool/internal/stacks"
)

// This file writes what a stack from a Grouper stands for, as text and as JSON.

// writeGroupHeading writes a line such as `50 threads: 12-59 "worker"; 60, 62 "io"`.
func (t *textWriter) writeGroupHeading(st *stacks.Stack) {
	if st.Goroutine != nil {
		t.writeGoroutineGroupHeading(st)
		return
	}
	count := plural.Count(st.Group.Count, "thread")
	if st.Event != "" || st.Group.Count != len(st.Group.Members) {
		count = plural.Count(st.Group.Count, "sample") + " of " + plural.Count(len(st.Group.Members), "thread")
	}
	b := t.Paint(t.b, ansi.Bold, count)
	if st.Event != "" {
		b = append(append(b, ", "...), textio.Clean(st.Event)...)
	}
	if st.Weight != 0 {
		b = strconv.AppendUint(append(b, ", weight "...), st.Weight, 10)
	}
	separator := ": "
	names, tids := threadsBy(st.Group.Members, func(m stacks.Member) string { return m.Name })
	for _, name := range names {
		b = append(append(b, separator...), idRanges(tids[name])...)
		if name != "" {
			b = append(b, ` "`+textio.Clean(name)+`"`...)
		}
		separator = "; "
	}
	t.b = append(b, '\n')
}

// writeGroupWaits writes a line for each mutex that members of g wait for.
func (t *textWriter) writeGroupWaits(g *stacks.Group) {
	waiters := slices.DeleteFunc(slices.Clone(g.Members), func(m stacks.Member) bool { return m.WaitsFor == nil })
	waits, tids := threadsBy(waiters, func(m stacks.Member) cause.Wait { return *m.WaitsFor })
	for _, w := range waits {
		if len(tids[w]) == 1 {
			t.writeWait(tids[w][0], &w)
			continue
		}
		// Only one waiter for a mutex can be in a cycle, so these are not.
		t.writeLabelled(ansi.Yellow, "Blocked:", fmt.Sprintf("threads %s wait for %s", idRanges(tids[w]), describeMutex(&w, 0)))
	}
}

// threadsBy returns the distinct keys of members in order, and the threads that have each.
func threadsBy[K comparable](members []stacks.Member, keyOf func(stacks.Member) K) (keys []K, tids map[K][]int) {
	tids = map[K][]int{}
	for _, m := range members {
		key := keyOf(m)
		if tids[key] == nil {
			keys = append(keys, key)
		}
		tids[key] = append(tids[key], m.TID)
	}
	return keys, tids
}

// idRanges lists ids in order, with a run of three or more as its ends: "7, 8, 12-59".
func idRanges(ids []int) string {
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	var parts []string
	for len(ids) > 0 {
		run := 1
		for run < len(ids) && ids[run] == ids[0]+run {
			run++
		}
		if run < 3 {
			parts = append(parts, strconv.Itoa(ids[0]))
			ids = ids[1:]
			continue
		}
		parts = append(parts, fmt.Sprintf("%d-%d", ids[0], ids[run-1]))
		ids = ids[run:]
	}
	return strings.Join(parts, ", ")
}

func appendGroupFields(b []byte, g *stacks.Group) []byte {
	if g == nil {
		return b
	}
	b = jsonfield.Int(b, "count", int64(g.Count))
	var tids, waits []byte
	listed := map[int]bool{0: true} // A thread that changed its name is two members.
	for _, m := range g.Members {
		if !listed[m.TID] {
			listed[m.TID] = true
			tids = strconv.AppendInt(append(tids, ','), int64(m.TID), 10)
		}
		if m.WaitsFor != nil {
			waits = append(waits, ',')
			start := len(waits)
			waits = jsonfield.Int(waits, "tid", int64(m.TID))
			waits = enclose(appendWaitFields(waits, m.WaitsFor), start, "{}")
		}
	}
	b = appendList(b, "tids", tids)
	return appendList(b, "waits", waits)
}

// appendList appends an array unless it is empty. Each of its elements has a comma before it.
func appendList(b []byte, key string, elements []byte) []byte {
	if len(elements) == 0 {
		return b
	}
	return append(jsonfield.Key(b, key), enclose(elements, 0, "[]")...)
}

package output

import (
	"strconv"

	"example.com/unspool/cause"
	"example.com/unspool/internal/base/plural"
	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/output/ansi"
	"example.com/unspool/internal/output/jsonfield"
	"example.com/unspool/internal/stacks"
)

// This file writes what the stack of a goroutine has beyond a thread's, as text and as JSON.

// writeGoroutineHeading starts a heading such as `Goroutine 7 [chan receive]`. It
// reports whether the goroutine is on a thread, whose own heading is to end the line.
func (t *textWriter) writeGoroutineHeading(st *stacks.Stack) (onThread bool) {
	b := append(t.Open(t.b, ansi.Bold), "Goroutine "...)
	b = t.Close(strconv.AppendUint(b, st.Goroutine.ID, 10))
	t.b = appendState(b, st.Goroutine)
	if st.TID == 0 && st.Signal == 0 {
		t.b = append(t.b, '\n')
		return false
	}
	t.b = append(t.b, " on "...)
	return true
}

// writeGoroutineGroupHeading writes a line such as `40 goroutines [chan receive]: 6-45`.
func (t *textWriter) writeGoroutineGroupHeading(st *stacks.Stack) {
	b := t.Paint(t.b, ansi.Bold, plural.Count(st.Group.Count, "goroutine"))
	ids := make([]int, len(st.Group.Members))
	for i, m := range st.Group.Members {
		ids[i] = int(m.Goroutine)
	}
	b = append(appendState(b, st.Goroutine), ": "...)
	t.b = append(append(b, idRanges(ids)...), '\n')
}

// appendState appends what Go's own traceback has in brackets.
func appendState(b []byte, g *cause.Goroutine) []byte {
	state := g.State
	switch {
	case g.WaitReason != "" && state == "waiting":
		state = g.WaitReason
	case g.WaitReason != "":
		state = g.WaitReason + " (" + state + ")"
	case state == "":
		return b
	}
	b = append(append(b, " ["...), textio.Clean(state)...)
	return append(b, ']')
}

// writeCreator writes the line that follows a goroutine's frames.
func (t *textWriter) writeCreator(st *stacks.Stack) {
	if st.Goroutine == nil || st.CreatedBy == nil {
		return
	}
	if st.CreatedBy != t.creator.place {
		t.creator = renderedPlace{st.CreatedBy, t.appendPlace(t.creator.text[:0], &stacks.Frame{Place: st.CreatedBy})}
	}
	b := t.Paint(t.b, ansi.Faint, "Created")
	// The goroutines of a group may each have another parent.
	if standsAlone := st.Group == nil || st.Group.Count == 1; standsAlone && st.Goroutine.Parent != 0 {
		b = t.Open(b, ansi.Faint)
		b = t.Close(strconv.AppendUint(append(b, " by goroutine "...), st.Goroutine.Parent, 10))
	}
	t.b = append(append(b, t.creator.text...), '\n')
}

// A renderedPlace is the last creator that was written. Most goroutines have the same
// one as the goroutine before them.
type renderedPlace struct {
	place *stacks.Place
	text  []byte
}

func (j *jsonWriter) appendGoroutine(b []byte, st *stacks.Stack) []byte {
	g := st.Goroutine
	if g == nil {
		return b
	}
	b = strconv.AppendUint(append(b, `,"goroutine":{"id":`...), g.ID, 10)
	b = jsonfield.String(b, "state", g.State)
	b = jsonfield.String(b, "wait_reason", g.WaitReason)
	if g.Parent != 0 {
		b = jsonfield.Uint(b, "parent", g.Parent)
	}
	if place := st.CreatedBy; place != nil {
		if place != j.creator.place {
			text := appendModuleFields(j.creator.text[:0], place, place.Function != "")
			j.creator = renderedPlace{place, appendSourceFields(text, &stacks.Frame{Place: place})}
		}
		b = appendHex(append(b, `,"created_by":{"pc":"`...), g.CreatorPC)
		b = append(append(append(b, '"'), j.creator.text...), '}')
	}
	b = append(b, '}')

	if st.Group == nil {
		return b
	}
	var ids []byte
	for _, m := range st.Group.Members {
		ids = strconv.AppendUint(append(ids, ','), m.Goroutine, 10)
	}
	return appendList(b, "goroutines", ids)
}

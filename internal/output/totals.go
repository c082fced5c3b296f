package output

import (
	"cmp"
	"encoding/binary"
	"iter"
	"math"
	"path"
	"slices"
	"strings"

	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/stacks"
	"example.com/unspool/unwind"
)

// stackTotals adds up the distinct stacks of a profile, for the formats that show
// shares of the whole: top and flamegraph.
type stackTotals struct {
	events []*eventTotals // in order of appearance
	byName map[string]*eventTotals

	lines   []*codeLine // by ID
	lineIDs map[codeLine]uint32
	cache   chainCache[[]byte] // the line IDs of a machine frame

	// These are reused from one stack to the next.
	key    []byte
	pieces [][]byte
}

// eventTotals holds the stacks of one event. Weights of different events do not add up.
type eventTotals struct {
	name          string
	inNanoseconds bool
	amount
	// stacks is keyed by line IDs, outermost first. The first stands for the thread.
	stacks map[string]*amount
}

// An amount is how much of an event some samples stand for.
type amount struct{ weight, samples uint64 }

func (a *amount) add(b amount) {
	a.weight += min(b.weight, math.MaxUint64-a.weight)
	a.samples += b.samples
}

// A frameClass is what a reader of a profile wants to tell frames apart by.
type frameClass string

const (
	nativeFrame  frameClass = "native"
	inlinedFrame frameClass = "inlined"
	kernelFrame  frameClass = "kernel"
	pythonFrame  frameClass = "python"
	// These two are no frames. They stand outside the frames, and sort stacks into groups.
	threadFrame   frameClass = "thread"
	cutShortFrame frameClass = "cut"
)

// A function is what a profile adds up by. Its strings are safe to print.
type function struct {
	name   string
	module string // without its directory; for interpreted code, the source file
	class  frameClass
}

// A codeLine is one line of a function.
type codeLine struct {
	function
	file string
	line int
}

func newStackTotals() stackTotals {
	return stackTotals{byName: map[string]*eventTotals{}, lineIDs: map[codeLine]uint32{}}
}

func (t *stackTotals) Write(st *stacks.Stack) error {
	t.pieces = t.pieces[:0]
	for chain := range stacks.Chains(st.Frames) {
		t.pieces = append(t.pieces, t.cache.get(chain, t.render))
	}
	key := t.appendID(t.key[:0], codeLine{function: function{name: textio.Clean(st.Name), class: threadFrame}})
	if isCutShort(st.End.Reason) {
		key = t.appendID(key, codeLine{function: function{name: st.End.Reason.String(), class: cutShortFrame}})
	}
	for _, ids := range slices.Backward(t.pieces) {
		key = append(key, ids...)
	}
	t.key = key

	event := t.eventOf(st)
	total := event.stacks[string(key)]
	if total == nil {
		total = new(amount)
		event.stacks[string(key)] = total
	}
	added := amount{weight: weight(st), samples: sampleCount(st)}
	total.add(added)
	event.add(added)
	return nil
}

// isCutShort reports whether a stack is known to lack its outermost frames.
func isCutShort(reason unwind.Reason) bool {
	switch reason {
	case 0, unwind.Complete, unwind.ZeroLink, unwind.RecordedOnly: // A Stack that a caller made has 0.
		return false
	}
	return true
}

// sampleCount returns how many samples st stands for.
func sampleCount(st *stacks.Stack) uint64 {
	if st.Group != nil {
		return uint64(max(st.Group.Count, 1))
	}
	return 1
}

// isInNanoseconds reports whether the weight of st is time.
func isInNanoseconds(st *stacks.Stack) bool {
	isClock := strings.HasPrefix(st.Event, "cpu-clock") || strings.HasPrefix(st.Event, "task-clock") || st.Event == "wall-clock"
	return isClock && st.Weight != 0
}

func (t *stackTotals) eventOf(st *stacks.Stack) *eventTotals {
	event := t.byName[st.Event]
	if event == nil {
		event = &eventTotals{name: textio.Clean(st.Event), inNanoseconds: isInNanoseconds(st), stacks: map[string]*amount{}}
		t.byName[st.Event] = event
		t.events = append(t.events, event)
	}
	return event
}

func (t *stackTotals) render(chain stacks.InlineChain) (ids []byte) {
	for _, f := range slices.Backward(chain) {
		name := cmp.Or(strings.TrimSpace(f.Function), placeholderName(f.Place))
		if f.Guess {
			name += " [guess]"
		}
		line := codeLine{function: function{name: textio.Clean(name), class: classOf(f)}, file: textio.Clean(f.File), line: f.Line}
		switch {
		case f.Kind == stacks.Interpreted:
			line.module = line.file // Each file has its own <module>, and many their own main.
		case f.Module != "":
			line.module = textio.Clean(path.Base(f.Module))
		}
		ids = t.appendID(ids, line)
	}
	return ids
}

func classOf(f stacks.Frame) frameClass {
	switch {
	case f.Kind == stacks.Interpreted:
		return pythonFrame
	case int64(f.PC) < 0: // The kernel has the upper half of the addresses.
		return kernelFrame
	case f.Kind == stacks.Inlined:
		return inlinedFrame
	}
	return nativeFrame
}

func (t *stackTotals) appendID(key []byte, line codeLine) []byte {
	id, ok := t.lineIDs[line]
	if !ok {
		id = uint32(len(t.lines))
		t.lineIDs[line] = id
		t.lines = append(t.lines, new(line))
	}
	return binary.BigEndian.AppendUint32(key, id)
}

// linesOf yields the lines of a key of eventTotals.stacks, outermost first.
func (t *stackTotals) linesOf(key string) iter.Seq[*codeLine] {
	return func(yield func(*codeLine) bool) {
		for ; key != ""; key = key[idSize:] {
			if !yield(t.lines[binary.BigEndian.Uint32([]byte(key[:idSize]))]) {
				return
			}
		}
	}
}

// A lineWeights says how much of a function's weight was at each of its lines.
type lineWeights map[*codeLine]uint64

// heaviest returns the line with the most weight, and of equals always the same one.
func (weights lineWeights) heaviest() (best *codeLine) {
	for line, w := range weights {
		if best == nil || cmp.Or(cmp.Compare(weights[best], w), cmp.Compare(line.line, best.line), cmp.Compare(line.file, best.file)) < 0 {
			best = line
		}
	}
	return best
}

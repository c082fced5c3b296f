package output

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"

	"example.com/unspool/internal/base/textio"
)

// flamePage draws the graph from the JSON that takes the place of flameDataMark.
//
//go:embed flamegraph.html
var flamePage string

const flameDataMark = "FLAME_DATA"

// These keep the page small, and a browser quick, however large the profile is.
const (
	maxFlameBoxes = 40_000 // for one event; the narrowest go first
	maxFlameDepth = 1_000
)

// NewFlameGraph returns a Writer of one HTML page that loads nothing.
func NewFlameGraph(w io.Writer, title string) Writer {
	return &flameWriter{w: w, title: textio.Clean(title), stackTotals: newStackTotals(), textIDs: map[string]int{}}
}

type flameWriter struct {
	w     io.Writer
	title string
	stackTotals
	data    flameData
	textIDs map[string]int
}

// flameData is all that the page knows. It holds names only as JSON strings, and
// the page shows them only as text.
type flameData struct {
	Title  string       `json:"title"`
	Texts  []string     `json:"texts"`
	Events []flameEvent `json:"events"`
}

type flameEvent struct {
	Summary       string `json:"summary"`
	InNanoseconds bool   `json:"inNanoseconds"`
	Omitted       int    `json:"omitted"` // boxes that were too narrow to keep
	// Boxes has each box before those that it called. Each is its depth, weight,
	// samples, own weight and line, and then the indexes in Texts of its name, class,
	// file and module.
	Boxes [][9]uint64 `json:"boxes"`
}

// A box is one function, as called by one chain of callers.
type box struct {
	function
	amount
	self    uint64
	lines   lineWeights
	callees map[function]*box
}

func (b *box) callee(f function) *box {
	if b.callees == nil {
		b.callees = map[function]*box{}
	}
	if b.callees[f] == nil {
		b.callees[f] = &box{function: f, lines: lineWeights{}}
	}
	return b.callees[f]
}

func (f *flameWriter) Flush() error {
	f.data = flameData{Title: cmp.Or(f.title, "Flame graph"), Events: []flameEvent{}}
	for _, event := range f.events {
		root := f.treeOf(event)
		out := flameEvent{Summary: event.describe(), InNanoseconds: event.inNanoseconds}
		f.appendBoxes(&out, root, 0, narrowestKept(root))
		f.data.Events = append(f.data.Events, out)
	}
	// Marshal escapes "<", so no name can end the script element that holds this.
	data, err := json.Marshal(f.data)
	if err != nil {
		return err
	}
	_, err = io.WriteString(f.w, strings.Replace(flamePage, flameDataMark, string(data), 1))
	return err
}

func (f *flameWriter) treeOf(event *eventTotals) *box {
	root := &box{function: function{name: "all", class: threadFrame}, amount: event.amount}
	for key, total := range event.stacks {
		b, depth := root, 0
		for line := range f.linesOf(key) {
			if line.class == threadFrame && line.name == "" {
				continue
			}
			depth++
			if depth > maxFlameDepth {
				b = b.callee(function{name: "[deeper frames]", class: threadFrame})
				b.add(*total)
				break
			}
			b = b.callee(line.function)
			b.add(*total)
			b.lines[line] += total.weight
		}
		b.self += total.weight
	}
	return root
}

// narrowestKept returns the least weight with which no more than maxFlameBoxes remain.
func narrowestKept(root *box) uint64 {
	var weights []uint64
	for worklist := []*box{root}; len(worklist) > 0; worklist = worklist[1:] {
		weights = append(weights, worklist[0].weight)
		worklist = slices.AppendSeq(worklist, maps.Values(worklist[0].callees))
	}
	if len(weights) <= maxFlameBoxes {
		return 0
	}
	slices.Sort(weights)
	return weights[len(weights)-maxFlameBoxes-1] + 1
}

// appendBoxes appends b and its callees in order of name, so that two graphs of one
// program look alike.
func (f *flameWriter) appendBoxes(out *flameEvent, b *box, depth, minWeight uint64) {
	if b.weight < minWeight {
		out.Omitted++
	} else {
		line := cmp.Or(b.lines.heaviest(), &codeLine{})
		name := b.name
		if b.class == cutShortFrame {
			name = "[cut short: " + name + "]"
		}
		out.Boxes = append(out.Boxes, [...]uint64{
			depth, b.weight, b.samples, b.self, uint64(max(line.line, 0)),
			f.textID(name), f.textID(string(b.class)), f.textID(line.file), f.textID(b.module),
		})
	}
	for _, callee := range slices.SortedFunc(maps.Keys(b.callees), function.compare) {
		f.appendBoxes(out, b.callees[callee], depth+1, minWeight)
	}
}

func (f *flameWriter) textID(text string) uint64 {
	id, ok := f.textIDs[text]
	if !ok {
		id = len(f.data.Texts)
		f.textIDs[text] = id
		f.data.Texts = append(f.data.Texts, text)
	}
	return uint64(id)
}

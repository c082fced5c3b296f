package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// Past these limits, time goes to the deepest caller that has a line of its
// own, so the total stays the sum of self time.
const (
	maxFoldedDepth = 1 << 12
	maxFoldedNodes = 1 << 20
)

// A callTree is an observer that adds up self time for each distinct stack.
type callTree struct {
	root    node
	nodes   int
	cursors map[*thread]*cursor
	pruned  bool // a limit was reached
}

type node struct {
	parent   *node
	children map[string]*node
	place    *place // of the first function that had this name
	calls    uint64
	self     uint64
}

// A cursor is a thread's place in the tree.
type cursor struct {
	*node
	beyond int // open calls that have no node
}

func newCallTree() *callTree { return &callTree{cursors: map[*thread]*cursor{}} }

func (t *callTree) enter(th *thread, c *call) {
	at := t.cursors[th]
	if at == nil {
		at = &cursor{node: &t.root}
		t.cursors[th] = at
	}
	child := at.children[c.function.Function]
	tooDeep := len(th.stack) > maxFoldedDepth
	// The root has no line to take the time, so it may always have another child.
	noRoom := child == nil && t.nodes >= maxFoldedNodes && at.node != &t.root
	if at.beyond > 0 || tooDeep || noRoom {
		at.beyond++
		t.pruned = true
		return
	}
	if child == nil {
		if at.children == nil {
			at.children = map[string]*node{}
		}
		child = &node{parent: at.node, place: &c.function.place}
		at.children[c.function.Function] = child
		t.nodes++
	}
	at.node = child
}

func (t *callTree) leave(th *thread, c *call) {
	at := t.cursors[th]
	at.calls++
	at.self += c.self
	if at.beyond > 0 {
		at.beyond--
	} else {
		at.node = at.parent
	}
}

func (t *callTree) notices() []string {
	if !t.pruned {
		return nil
	}
	return []string{fmt.Sprintf("calls past the limits of %d deep or %d distinct stacks are counted with their callers", maxFoldedDepth, maxFoldedNodes)}
}

// write writes a line "main;f;g NANOSECONDS" for each stack, as flamegraph.pl
// and speedscope read it.
func (n *node) write(w io.Writer, stack []byte) {
	if n.self > 0 {
		fmt.Fprintf(w, "%s %d\n", stack[1:], n.self)
	}
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		frame := ";" + strings.ReplaceAll(name, ";", ":")
		n.children[name].write(w, append(stack, frame...))
	}
}

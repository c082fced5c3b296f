package main

import (
	"io"
	"maps"
	"slices"
	"strings"

	"example.com/unspool"
)

// A flameGraph hands the stacks of a callTree to the Writer that "unspool stack" uses.
type flameGraph struct {
	writer *unspool.Writer
	places map[*place]*unspool.Place // a Writer is quickest if frames share these
	frames []unspool.Frame
}

// writeFlameGraph writes one HTML page. The notices go into its heading, because a
// page is passed on without what was printed beside it.
func writeFlameGraph(w io.Writer, tree *callTree, name string, notices []string) error {
	title := strings.Join(append([]string{name}, notices...), "; ")
	writer, err := unspool.NewWriter(w, unspool.FlameGraph, &unspool.WriterOptions{Title: title})
	if err != nil {
		return err
	}
	g := &flameGraph{writer: writer, places: map[*place]*unspool.Place{}}
	if err := g.add(&tree.root); err != nil {
		return err
	}
	return writer.Close()
}

// add writes the stack of n, and those that continue it. Each call stands as one sample.
func (g *flameGraph) add(n *node) error {
	if n.self > 0 { // a Writer takes a weight of 0 for an unknown one
		g.frames = g.frames[:0]
		for at := n; at.parent != nil; at = at.parent {
			g.frames = append(g.frames, unspool.Frame{Place: g.placeOf(at.place)})
		}
		stack := &unspool.Stack{Event: "wall-clock", Weight: n.self, Frames: g.frames, Group: &unspool.Group{Count: int(n.calls)}}
		if err := g.writer.Write(stack); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		if err := g.add(n.children[name]); err != nil {
			return err
		}
	}
	return nil
}

func (g *flameGraph) placeOf(p *place) *unspool.Place {
	if g.places[p] == nil {
		g.places[p] = &unspool.Place{Function: p.Function, File: p.File, Line: p.Line}
	}
	return g.places[p]
}

package pclntab

import (
	"errors"
	"fmt"
	"strings"

	"example.com/unspool/sourceline"
)

const (
	pcDataInlineIndex  = 2 // PCDATA_InlTreeIndex
	funcDataInlineTree = 3 // FUNCDATA_InlTree

	// maxInlineDepth bounds the calls inlined at one address.
	maxInlineDepth = 1024
)

var (
	errInlineTree  = errors.New("inline tree is damaged or missing")
	errName        = fmt.Errorf("name is damaged, or passes the limit of %d bytes", maxName)
	errInlineDepth = fmt.Errorf("inlined calls pass the limit of %d", maxInlineDepth)
)

// Resolve appends the locations of addr, innermost first; none if it is not in
// Go code. They are those of runtime.CallersFrames, so a wrapper that the
// compiler made is left out when the function it wraps is inlined in it.
// The strings are copies.
func (t *Table) Resolve(dst []sourceline.Location, addr uint64) ([]sourceline.Location, error) {
	r, ok := t.Lookup(addr)
	if !ok {
		return dst, nil
	}
	return r.resolve(dst, addr)
}

func (r *Record) resolve(dst []sourceline.Location, addr uint64) ([]sourceline.Location, error) {
	if _, ok := r.Depth(addr); !ok { // addr is in the padding after the function
		return dst, nil
	}
	all, err := r.appendChain(dst, addr)
	if err != nil {
		// The line may be another function's, so give the name alone.
		all = append(dst, r.table.namedLocation(r.Name()))
		err = fmt.Errorf("%s: Go table: function at %#x: %w", r.table.path, r.Start, err)
	}
	last := &all[len(all)-1]
	last.Inlined = false
	last.Offset = addr - r.Start
	return all, err
}

// appendChain appends the function at addr and those that it is inlined into, all
// marked as inlined. It appends at least one location, or fails.
func (r *Record) appendChain(dst []sourceline.Location, addr uint64) ([]sourceline.Location, error) {
	for depth := 0; depth <= maxInlineDepth; depth++ {
		src, err := r.sourceAt(addr)
		if err != nil {
			return nil, err
		}
		if len(src.name) == 0 {
			return nil, errName
		}
		hiddenWrapper := depth > 0 && src.id != 0 && src.id == r.table.wrapperID()
		if !hiddenWrapper {
			loc := r.table.namedLocation(src.name)
			loc.File, loc.Line = r.position(addr)
			loc.StartLine = src.startLine
			loc.Inlined = true
			dst = append(dst, loc)
		}
		if !src.inlined {
			return dst, nil
		}
		addr = src.callSite
	}
	return nil, errInlineDepth
}

// A source is the function in whose text an instruction was written.
type source struct {
	name      []byte
	id        uint8
	startLine int
	inlined   bool
	callSite  uint64 // if inlined, an instruction that has the call's position
}

// An inlinedCallLayout gives the size of the runtime's inlinedCall, a node of an
// inline tree, and the offsets of its fields.
type inlinedCallLayout struct {
	size, funcID, nameOff, parentPC, startLine uint64
}

var (
	inlinedCall118 = inlinedCallLayout{size: 20, funcID: 2, nameOff: 12, parentPC: 16} // has no startLine
	inlinedCall120 = inlinedCallLayout{size: 16, funcID: 0, nameOff: 4, parentPC: 8, startLine: 12}
)

// sourceAt returns the innermost function at addr, which may be r's own.
func (r *Record) sourceAt(addr uint64) (source, error) {
	index, ok := r.value(r.pcData(pcDataInlineIndex), addr)
	if !ok || index < 0 {
		return source{name: r.Name(), id: r.id, startLine: r.startLine()}, nil
	}

	layout := &inlinedCall120
	if r.table.magic != magic120 {
		layout = &inlinedCall118
	}
	tree := r.funcData(funcDataInlineTree)
	if uint64(index) >= uint64(len(tree))/layout.size {
		return source{}, errInlineTree
	}
	node := tree[uint64(index)*layout.size:]
	src := source{
		name:     cString(r.table.names, le.Uint32(node[layout.nameOff:])),
		id:       node[layout.funcID],
		inlined:  true,
		callSite: r.Start + uint64(le.Uint32(node[layout.parentPC:])),
	}
	if r.table.magic == magic120 {
		src.startLine = lineNumber(int32(le.Uint32(node[layout.startLine:])))
	}
	if src.callSite >= r.End {
		return source{}, errInlineTree
	}
	return src, nil
}

// startLine returns the line of the function's declaration, or 0.
func (r *Record) startLine() int {
	if r.table.magic == magic120 {
		return lineNumber(int32(r.field(fieldStartLine)))
	}
	// Before Go 1.20 only a prologue has that line, and only a function with a
	// frame has a prologue.
	depths := r.valueRuns(r.field(fieldDepths))
	for depths.next() && depths.end <= r.End {
		if depths.value > 0 {
			_, line := r.position(r.Start)
			return line
		}
	}
	return 0
}

// position returns the innermost file and line of addr.
func (r *Record) position(addr uint64) (file string, line int) {
	// A file's number counts from the first file of the function's compilation unit.
	if n, ok := r.value(r.field(fieldFiles), addr); ok && n >= 0 {
		if offset, ok := word32(r.table.units, uint64(r.field(fieldUnit))+uint64(n)); ok {
			file = string(cString(r.table.files, offset))
		}
	}
	n, _ := r.value(r.field(fieldLines), addr)
	return file, lineNumber(n)
}

// lineNumber turns the table's -1, for no line, into 0.
func lineNumber(n int32) int { return int(max(n, 0)) }

// wrapperID returns the function ID of compiler-made wrappers. Its value differs
// between releases, but it is the highest, and the runtime has such functions.
func (t *Table) wrapperID() uint8 {
	id := uint8(t.wrapper.Load())
	if id != 0 {
		return id
	}
	id = 1
	for i := range t.count {
		if r, ok := t.record(i); ok {
			id = max(id, r.id)
		}
	}
	t.wrapper.Store(uint32(id))
	return id
}

// namedLocation returns a location with a function's name. As in the runtime, the shapes
// that stand for a generic function's type arguments are shown as "...".
func (t *Table) namedLocation(name []byte) sourceline.Location {
	s := string(name)
	loc := sourceline.Location{Function: s, Linkage: s}
	open := strings.IndexByte(s, '[')
	end := strings.LastIndexByte(s, ']')
	hasGenerics := t.magic != magic116
	if hasGenerics && open >= 0 && end > open {
		loc.Function = s[:open] + "[...]" + s[end+1:]
	}
	return loc
}

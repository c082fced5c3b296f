package index

import (
	"encoding/binary"
	"fmt"
)

// A scope is the code that one copy of a function has from one source file. It is
// known by its offset in its part, which is never 0.
type scope struct {
	parent         uint32   // the scope that it is inlined into, or 0
	function, file uint32   // each one more than a number in its table, or 0 if unknown
	call           position // where the parent calls it
	startIsNamed   bool     // see linkStartIsNamed
	start          uint64   // what offsets count from, if there is no parent
}

// maxScopeBytes is room for the longest record: six numbers of 32 bits.
const maxScopeBytes = 32

// A record starts with a link, which is the distance back to its parent or one of these.
const (
	linkStartFollows = iota
	linkStartIsNamed // the start is the address in the record of its function
)

// appendScope encodes s, which is then known by len(b). Its parent must come first.
func appendScope(b []byte, s scope) []byte {
	link := uint64(linkStartFollows)
	if s.parent != 0 {
		link = uint64(len(b)) - uint64(s.parent)
	} else if s.startIsNamed {
		link = linkStartIsNamed
	}
	b = binary.AppendUvarint(b, link)
	b = binary.AppendUvarint(b, uint64(s.function))
	b = binary.AppendUvarint(b, uint64(s.file))
	switch link {
	case linkStartFollows:
		return binary.AppendUvarint(b, s.start)
	case linkStartIsNamed:
		return b
	}
	b = binary.AppendUvarint(b, uint64(s.call.line))
	if s.call.discriminator == 0 {
		return binary.AppendUvarint(b, uint64(s.call.column)<<1)
	}
	b = binary.AppendUvarint(b, uint64(s.call.column)<<1|1)
	return binary.AppendUvarint(b, uint64(s.call.discriminator))
}

var (
	errScope = damaged("a scope is cut short or has no parent")
	errDepth = fmt.Errorf("inlining exceeds the limit of %d levels", maxDepth)
)

func (t *Table) readScope(offset uint32, s *scope) error {
	data, err := t.blocks.read(&t.scopes, uint64(offset), min(uint64(offset)+maxScopeBytes, t.scopes.Size))
	if err != nil {
		return err
	}
	link, data := uvarint(data)
	function, data := uvarint(data)
	file, data := uvarint(data)
	*s = scope{function: uint32(function), file: uint32(file)}
	switch {
	case link == linkStartFollows:
		s.start, data = uvarint(data)
	case link == linkStartIsNamed && s.function != 0:
		s.startIsNamed = true
	case link == linkStartIsNamed || link >= uint64(offset):
		return errScope
	default:
		var line, column, discriminator uint64
		line, data = uvarint(data)
		column, data = uvarint(data)
		if column&1 != 0 {
			discriminator, data = uvarint(data)
		}
		s.parent = offset - uint32(link)
		s.call = position{uint32(line), uint32(column >> 1), uint32(discriminator)}
	}
	if data == nil {
		return errScope
	}
	return nil
}

// A Frame is one level of the chain of inlined calls at an address.
type Frame struct {
	Function                    *Function // nil if only the line is known
	File                        string
	Start                       uint64 // what offsets into the function count from; 0 if Inlined
	Line, Column, Discriminator uint32
	Inlined                     bool
}

// Lookup yields the frames at addr, innermost first, and none if nothing is known
// of it. After an error the frames are not the whole chain.
func (t *Table) Lookup(addr uint64, yield func(Frame)) error {
	return t.lookup(&t.lines, &t.functions, addr, yield)
}

// LookupSymbol is Lookup for the symbol tables alone. It yields one frame at most,
// whose File is the name that the symbol table gives the source, if any.
func (t *Table) LookupSymbol(addr uint64, yield func(Frame)) error {
	return t.lookup(&t.symbols, &t.symbolNames, addr, yield)
}

func (t *Table) lookup(m *rowMap, functions *nameTable, addr uint64, yield func(Frame)) error {
	r, err := m.find(&t.blocks, addr)
	if r.scope == 0 {
		return err
	}
	// The row gives the position of the innermost frame only. Each frame further out
	// is at the call that was inlined into it.
	s := scope{parent: r.scope, call: r.position}
	for range maxDepth {
		f := Frame{Line: s.call.line, Column: s.call.column, Discriminator: s.call.discriminator}
		if err := t.readScope(s.parent, &s); err != nil {
			return err
		}
		f.Function, err = t.name(functions, s.function)
		if err != nil {
			return err
		}
		file, err := t.name(&t.files, s.file)
		if err != nil {
			return err
		}
		if file != nil {
			f.File = file.Symbol
		}
		f.Start, f.Inlined = s.start, s.parent != 0
		if s.startIsNamed {
			f.Start = f.Function.address
		}
		yield(f)
		if !f.Inlined {
			return nil
		}
	}
	return errDepth
}

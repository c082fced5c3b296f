package jitdump

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.com/unspool/internal/base/binread"
)

// lineShift is what V8 and LLVM add to the address of each line, because "perf
// inject" once put the code after an ELF header of that size. V8 is known by
// its header, and any other such writer by a line past the end of its function.
const lineShift = 0x40

// maxLead is how far before its function a line may start. Erlang's first line
// starts at a prologue of 48 bytes, which it logs as a function of its own.
const maxLead = 256

// sameFile stands in an entry for the file name of the entry before.
const sameFile = "\xff"

// A lineParser reads the entries of one JIT_CODE_DEBUG_INFO.
type lineParser struct {
	r           binread.Reader
	function    *Function
	addr        uint64 // where the function's code is
	entriesLeft uint64 // how many follow the one that is being read
	file        string // the file of the last entry
}

// parseLines decodes a JIT_CODE_DEBUG_INFO, if it is for f's code at addr. A
// damaged record gives no lines, as the last good one would claim the rest of
// the code.
func parseLines(body []byte, f *Function, addr uint64) []Line {
	p := lineParser{r: binread.New(body), function: f, addr: addr}
	if codeAddr := p.r.U64(); codeAddr != addr {
		return nil
	}
	var lines []Line
	for p.entriesLeft = p.r.U64(); p.entriesLeft > 0; {
		p.entriesLeft--
		at := p.r.U64()
		line := p.r.U32()
		column := p.r.U32() // the specification's discrim, in which V8 puts the column
		p.readFileName()
		if p.r.Failed() || !p.inCode(at) {
			return nil
		}
		// Of the lines that start before the function, the last holds at its start.
		lines = append(lines, Line{Offset: max(at, addr) - addr, File: p.file, Line: int(line), Column: int(column)})
	}
	slices.SortStableFunc(lines, func(a, b Line) int { return cmp.Compare(a.Offset, b.Offset) })
	return lines
}

// inCode reports whether an entry's address is in the function, shifted or not,
// or just before it.
func (p *lineParser) inCode(at uint64) bool {
	if at < p.addr {
		return p.addr-at <= maxLead
	}
	return at-p.addr <= uint64(len(p.function.Code))+lineShift
}

// readFileName consumes the name that ends an entry, and sets p.file.
func (p *lineParser) readFileName() {
	after := p.r
	name := after.CString()
	readable := string(name) == sameFile || isText(name)
	if !readable || !p.entryEndsAt(after) {
		p.recoverGarbledName()
		return
	}
	p.r = after
	// Comparing first lets the entries of one file share a string.
	if string(name) != sameFile && string(name) != p.file {
		p.file = string(name)
	}
}

// entryEndsAt reports whether r is at what should follow the current entry: the
// address of the next one, or the record's padding.
func (p *lineParser) entryEndsAt(r binread.Reader) bool {
	if p.entriesLeft > 0 {
		return p.inCode(r.U64())
	}
	const maxPadding = 8
	return r.Len() <= maxPadding || len(bytes.Trim(r.Rest(), "\x00")) == 0
}

func isText(name []byte) bool {
	return utf8.Valid(name) && !bytes.ContainsFunc(name, unicode.IsControl)
}

// recoverGarbledName consumes a file name that is not text. Node 20 writes as
// many bytes as the name has, but from the wrong place. The script is also in the
// name of the function: "JS:*render /app/view.js:12:3". Both may hold spaces, so
// what follows each space is tried until its length fits the record.
func (p *lineParser) recoverGarbledName() {
	const maxName, maxSpaces = 4096, 8
	name := p.function.Name
	script := name[max(0, len(name)-maxName):]
	for range 2 { // the column and the line
		script = strings.TrimRight(script, "0123456789")
		script = strings.TrimSuffix(script, ":")
	}
	for range maxSpaces {
		_, script, _ = strings.Cut(script, " ")
		if script == "" {
			break
		}
		after := p.r
		after.Skip(uint64(len(script)))
		terminator := after.U8()
		if !after.Failed() && terminator == 0 && p.entryEndsAt(after) {
			p.r = after
			p.file = script
			return
		}
	}
	p.r.Fail()
}

// undoLineShift takes lineShift off f's lines if the writer is known to add it,
// which these lines may be the first to show.
func (r *Reader) undoLineShift(f *Function) {
	if len(f.lines) == 0 || f.lines[0].Offset < lineShift {
		return
	}
	if last := f.lines[len(f.lines)-1]; last.Offset > uint64(len(f.Code)) {
		r.shiftsLines = true
	}
	if !r.shiftsLines {
		return
	}
	for i := range f.lines {
		f.lines[i].Offset -= lineShift
	}
}

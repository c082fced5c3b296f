package dwarf

import "example.com/unspool/internal/base/prefetch"

// Lookup yields the frames at addr, innermost first, and none if no unit covers
// it. With an error it yields what the damage has left.
func (t *Table) Lookup(addr uint64, yield func(Frame)) error {
	if addr < t.opts.CodeStart {
		return nil // this spares a search of the units that .debug_aranges leaves out
	}
	var l lookup
	b := t.shortcuts.Load().find(addr)
	if b != nil {
		l.code = b.code
	} else {
		var err error
		l.code, err = t.codeAt(addr)
		if l.code == nil {
			return err
		}
		b = l.findBody(addr)
		if b != nil {
			t.addShortcut(addr, b)
		}
	}
	if b != nil {
		l.yieldFrames(b, addr, yield)
	} else if at := l.code.lines.find(rowRange{}, addr); at.file != noFile {
		// Assembly code can have lines and no function.
		yield(l.frame(at, nil))
	}
	if l.code.err == nil && l.err != nil {
		return unitError(l.code.offset, l.err)
	}
	return l.code.err
}

// A lookup is the search for one address in one unit.
type lookup struct {
	code *unitCode
	err  error // the first error that was met
}

// note remembers an error without ending the lookup, since a frame that lacks
// its name or its file is still of use.
func (l *lookup) note(err error) {
	if err != nil && l.err == nil {
		l.err = err
	}
}

// findBody returns the body of the function at addr, or nil.
func (l *lookup) findBody(addr uint64) *body {
	code := l.code
	r, err := code.rangeAt(addr)
	if r == nil {
		l.note(err)
		return nil
	}
	if b := r.body.Load(); b != nil {
		return b
	}
	return buildOnce(&code.mu, &r.body, func() *body { return code.readBody(r) })
}

func (l *lookup) yieldFrames(b *body, addr uint64, yield func(Frame)) {
	code := l.code
	l.note(b.err)
	// These load while the rows are searched.
	if b.function != nil {
		prefetch.Value(b.function)
	}
	if b.calls != nil {
		prefetch.Value(b.calls)
	}

	// The line table gives the position of the innermost frame only. Each frame
	// further out is at the site of the call that was inlined into it.
	at := code.lines.find(b.rows, addr)
	if tree := b.calls; tree != nil {
		for i := tree.index.find(addr); i != noID; i = tree.calls[i].parent {
			c := &tree.calls[i]
			callee := lazily(&code.mu, &c.callee, func() *foundFunction { return code.callee(c.origin) })
			l.note(callee.err)
			frame := l.frame(at, callee.named())
			frame.Inlined = true
			yield(frame)
			at = c.site
		}
	}
	frame := l.frame(at, b.function)
	frame.Start = b.start
	yield(frame)
}

func (l *lookup) frame(at row, f *Function) Frame {
	path, err := l.code.path(at.file)
	l.note(err)
	return Frame{Function: f, File: path, Line: at.line, Column: at.column, Discriminator: at.discriminator}
}

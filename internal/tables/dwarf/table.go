// Package dwarf resolves addresses with DWARF 2 to 5, reading as little as it
// can.
//
// The first lookup reads .debug_aranges. The first lookup in a unit runs its
// line program and lists its functions; the first in a function lists the
// calls inlined into it; and a name or path is put together when a frame first
// needs it. All of that happens under one lock and is then published through
// atomic pointers, so a lookup that finds its parts ready takes no lock, reads
// no section and allocates nothing.
//
// Section numbers in comments are those of the DWARF 5 standard.
package dwarf

import (
	"fmt"
	"io/fs"
	"iter"
	"sync"
	"sync/atomic"

	"example.com/unspool/internal/lang/demangle"
)

// A Source supplies the sections of one file.
type Source interface {
	// Prefix returns at least the first n bytes of the named section, or all of
	// it if it is shorter. An absent section is empty.
	Prefix(name string, n uint64) ([]byte, error)
}

// Options configures a Table. The zero value is ready to use.
type Options struct {
	// Supplement opens the dwz or .debug_sup file.
	Supplement func() (Source, error)
	// Split yields the .dwp and .dwo files that may hold a split unit.
	Split func(name, compDir string, id uint64) iter.Seq2[Source, error]
	// CodeStart is the lowest address of code. A range that starts below it
	// is of code that the linker discarded.
	CodeStart uint64
	// QualifyAll gives a function its enclosing scopes in Function.Source even
	// if it has a mangled name, which also holds them.
	QualifyAll bool
	// Rename may give the function whose code starts at an address the name and
	// the start of its symbol. It is called once for each, under the Table's lock.
	Rename func(f *Function, start uint64) (*Function, uint64)
	// Charge is told of the heap memory that the Table takes.
	Charge func(bytes int64)
}

// A Function is a source function. Its strings are copies.
type Function struct {
	demangle.Name
	Symbol string // Linkage or, as in C, Source; never empty
	Line   int    // where it is declared
}

// A Frame is one level of the chain of inlined calls at an address.
type Frame struct {
	Function                    *Function // nil if only the line is known
	Start                       uint64    // of the range of code around the address, unless Inlined
	File                        string
	Line, Column, Discriminator uint32
	Inlined                     bool
}

// A Table is the DWARF of one program. It is safe for concurrent use.
type Table struct {
	listed   atomic.Pointer[directory] // the units in .debug_aranges
	unlisted atomic.Pointer[directory] // the others

	mu        sync.Mutex // guards the rest, and all that it leads to but for atomic pointers
	opts      Options
	main      *file
	sup       *file
	supErr    error
	functions map[functionKey]*foundFunction
	paths     map[string]*foundPath
	scratch   scratch
	loaded    int64 // bytes of sections at hand
	spent     int64 // bytes of tables made from them
}

// scratch holds the buffers in which tables grow before they are copied to
// their exact size.
type scratch struct {
	abbrevs []abbrev
	specs   []attrSpec
	layouts layoutTable
	offsets []uint32
	rows    []packedRow
	calls   []call
	spans   []span
	index   indexBuilder
	text    []byte
}

// New returns the Table of src. It reads nothing yet.
func New(src Source, opts Options) *Table {
	t := &Table{opts: opts, functions: map[functionKey]*foundFunction{}, paths: map[string]*foundPath{}}
	t.main = t.newFile(src, "")
	return t
}

// Lookup yields the frames at addr, innermost first, and none if no unit covers
// it. With an error it yields what the damage has left.
func (t *Table) Lookup(addr uint64, yield func(Frame)) error {
	code, err := t.codeAt(addr)
	if code == nil {
		return err
	}
	l := lookup{table: t, code: code}
	l.run(addr, yield)
	if code.err == nil && l.err != nil {
		return unitError(code.offset, l.err)
	}
	return code.err
}

// A lookup is the search for one address in one unit.
type lookup struct {
	table *Table
	code  *unitCode
	err   error // the first
}

func (l *lookup) note(err error) {
	if err != nil && l.err == nil {
		l.err = err
	}
}

func (l *lookup) run(addr uint64, yield func(Frame)) {
	t, code := l.table, l.code
	p, err := code.pieceAt(t, addr)
	if p == nil {
		l.note(err)
		if at := code.lines.find(rowRange{}, addr); at.file != noFile {
			yield(l.frame(at, nil))
		}
		return
	}
	b := p.body.Load()
	if b == nil {
		b = buildOnce(t, &p.body, func() *body { return code.readBody(p) })
	}
	l.note(b.err)
	at := code.lines.find(b.rows, addr)
	if tree := b.calls; tree != nil {
		for i := tree.index.find(addr); i != none; i = tree.calls[i].parent {
			c := &tree.calls[i]
			callee := lazily(t, &c.callee, func() *foundFunction { return code.entries.callee(c.origin) })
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
	path, err := l.code.lines.path(l.table, at.file)
	l.note(err)
	return Frame{Function: f, File: path, Line: at.line, Column: at.column, Discriminator: at.discriminator}
}

// lazily returns *p, which the first caller builds under the Table's lock.
func lazily[T any](t *Table, p *atomic.Pointer[T], build func() *T) *T {
	if v := p.Load(); v != nil {
		return v
	}
	return buildOnce(t, p, build)
}

func buildOnce[T any](t *Table, p *atomic.Pointer[T], build func() *T) *T {
	t.mu.Lock()
	defer t.mu.Unlock() // a fault on mapped bytes unwinds through here
	v := p.Load()
	if v == nil {
		v = build()
		p.Store(v)
	}
	return v
}

// Entries may share a range list, and units a line program or abbreviations,
// so a small file could describe tables of any size. Real ones come to about
// the size of their sections.
const (
	maxExpansion = 64
	freeBytes    = 16 << 20
)

var errExpansion = fmt.Errorf("the tables exceed the limit of %d times the size of their sections", maxExpansion)

// spend accounts for work that is proportional to bytes.
func (t *Table) spend(bytes int) error {
	t.spent += int64(bytes)
	if t.spent > freeBytes+maxExpansion*t.loaded {
		return errExpansion
	}
	return nil
}

// keep accounts for heap memory that stays with the Table.
func (t *Table) keep(bytes int) {
	if t.opts.Charge != nil {
		t.opts.Charge(int64(bytes))
	}
}

var errNoSupplement = fmt.Errorf("its supplementary (dwz) file: %w", fs.ErrNotExist)

// supplement returns the file that holds what dwz moved out of this one.
func (t *Table) supplement() (*file, error) {
	if t.sup != nil || t.supErr != nil {
		return t.sup, t.supErr
	}
	var src Source
	if t.opts.Supplement != nil {
		src, t.supErr = t.opts.Supplement()
	}
	switch {
	case t.supErr != nil:
	case src == nil:
		t.supErr = errNoSupplement
	default:
		t.sup = t.newFile(src, "")
	}
	return t.sup, t.supErr
}

func unitError(offset uint64, err error) error {
	return fmt.Errorf("DWARF unit at %#x: %w", offset, err)
}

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

// DefaultCodeStart is the CodeStart of a file whose code could be anywhere. It
// rules out only 0 and 1, which linkers write for code that they discard.
const DefaultCodeStart = 2

// A Function is a source function. Its strings are copies.
type Function struct {
	demangle.Name
	Symbol string // Linkage or, as in C, its name in the source; never empty
	Line   int    // where it is declared
}

// A Frame is one level of the chain of inlined calls at an address.
type Frame struct {
	Function                    *Function // nil if only the line is known
	Start                       uint64    // where the range of code around the address begins; 0 if Inlined
	File                        string
	Line, Column, Discriminator uint32
	Inlined                     bool
}

// A Table is the DWARF of one program. It is safe for concurrent use.
type Table struct {
	listed   atomic.Pointer[unitMap] // the units in .debug_aranges
	unlisted atomic.Pointer[unitMap] // the other units

	// mu guards the fields below and all that they lead to, except for what is
	// read through an atomic pointer.
	mu        sync.Mutex
	opts      Options
	main      *file
	sup       *file // the supplement, once it has been opened
	supErr    error
	functions map[functionKey]*foundFunction
	paths     map[string]*foundPath
	scratch   scratch
	loaded    int64 // bytes of sections fetched so far
	work      int64 // see countWork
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

// lazily returns *p, which the first caller builds under the Table's lock.
func lazily[T any](t *Table, p *atomic.Pointer[T], build func() *T) *T {
	if v := p.Load(); v != nil {
		return v
	}
	return buildOnce(t, p, build)
}

// buildOnce is the slow half of lazily. The hottest callers load *p themselves,
// so that they make no closure once it is built.
func buildOnce[T any](t *Table, p *atomic.Pointer[T], build func() *T) *T {
	t.mu.Lock()
	// Reading a mapped file that has been truncated panics, and the caller recovers.
	defer t.mu.Unlock()
	v := p.Load()
	if v == nil {
		v = build()
		p.Store(v)
	}
	return v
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
	if t.supErr == nil && src == nil {
		t.supErr = errNoSupplement
	}
	if t.supErr == nil {
		t.sup = t.newFile(src, "")
	}
	return t.sup, t.supErr
}

func unitError(offset uint64, err error) error {
	return fmt.Errorf("DWARF unit at %#x: %w", offset, err)
}

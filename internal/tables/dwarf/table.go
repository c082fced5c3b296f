package dwarf

import (
	"cmp"
	"fmt"
	"io/fs"
	"iter"
	"sync"
	"sync/atomic"

	"example.com/unspool/internal/lang/demangle"
)

// A Source supplies the sections of one file, to several goroutines at once.
type Source interface {
	// Prefix returns at least the first n bytes of the named section, or all of
	// it if it is shorter. An absent section is empty.
	Prefix(name string, n uint64) ([]byte, error)
}

// Options configures a Table. The zero value is ready to use. Its functions may be
// called by several goroutines at once.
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
	// the start of its symbol. It is called once for each, under its unit's lock.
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
	opts Options
	main *file

	listed   atomic.Pointer[unitMap] // the units in .debug_aranges
	unlisted atomic.Pointer[unitMap] // the other units
	mapping  sync.Mutex              // held while either is built

	shortcuts atomic.Pointer[shortcuts]
	lookups   atomic.Int64 // how many have been made before there were shortcuts

	sup     atomic.Pointer[foundFile]
	opening sync.Mutex // held while the supplement is opened

	// These are cut into shards so that goroutines seldom wait for one another.
	functions [shards]sharedMap[functionKey, foundFunction]
	paths     [shards]sharedMap[string, foundPath]

	loaded atomic.Int64 // bytes of sections fetched so far
	work   atomic.Int64 // see countWork
}

const shards = 16

// New returns the Table of src. It reads nothing yet.
func New(src Source, opts Options) *Table {
	t := &Table{opts: opts}
	t.main = t.newFile(src, "")
	return t
}

// A foundFile is a file, or why it could not be opened.
type foundFile struct {
	file *file
	err  error
}

var errNoSupplement = fmt.Errorf("its supplementary (dwz) file: %w", fs.ErrNotExist)

// supplement returns the file that holds what dwz moved out of this one.
func (t *Table) supplement() (*file, error) {
	found := lazily(&t.opening, &t.sup, t.openSupplement)
	return found.file, found.err
}

func (t *Table) openSupplement() *foundFile {
	if t.opts.Supplement == nil {
		return &foundFile{err: errNoSupplement}
	}
	src, err := t.opts.Supplement()
	if err != nil || src == nil {
		return &foundFile{err: cmp.Or(err, errNoSupplement)}
	}
	return &foundFile{file: t.newFile(src, "")}
}

func unitError(offset uint64, err error) error {
	return fmt.Errorf("DWARF unit at %#x: %w", offset, err)
}

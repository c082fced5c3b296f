// Package addr2line speaks the protocol of GNU addr2line: an address or a symbol
// on each line in, and its function, file and line out.
package addr2line

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/lang/demangle"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

// Options has a field for each of GNU's flags that changes an answer.
type Options struct {
	File    string // -e
	Section string // -j
	Sysroot string

	Addresses bool // -a
	Functions bool // -f
	Demangle  bool // -C
	Inlines   bool // -i
	Pretty    bool // -p
	BaseNames bool // -s

	// Prepare is called once, before the file is read. It may fetch what the file lacks.
	Prepare func(*module.Module)
	// Warn receives each distinct problem that costs an answer.
	Warn func(error)
}

// A Translator answers the questions about one file.
type Translator struct {
	opts       *Options
	target     target
	format     format
	symbolizer *symbol.Symbolizer
	out        *bufio.Writer
	batch      batch
	warned     map[string]bool
	demangled  bool              // some name has needed demangling
	locations  []symbol.Location // reused from one answer to the next
}

// New opens the file that opts names. The answers go to w.
func New(w io.Writer, store *module.Store, opts *Options) (*Translator, error) {
	target, err := openTarget(store, opts)
	if err != nil {
		return nil, err
	}
	names := symbol.Mangled
	if opts.Demangle && opts.Functions {
		names = symbol.Full
	}
	return &Translator{
		opts:   opts,
		target: target,
		format: format{Options: opts},
		// Callers seldom ask twice, and keeping an answer costs as much as finding it.
		symbolizer: symbol.New(&symbol.Options{Names: names, CacheBytes: symbol.NoCache}),
		out:        bufio.NewWriterSize(w, 64<<10),
		warned:     map[string]bool{},
	}, nil
}

// AnswerArguments answers each of args.
func (t *Translator) AnswerArguments(args []string) error {
	for _, arg := range args {
		t.ask(bytes.TrimSpace([]byte(arg)))
	}
	return t.flush()
}

// AnswerInput answers each line of standard input, before it waits for the next.
func (t *Translator) AnswerInput(stdin io.Reader) error {
	in := bufio.NewReaderSize(flushingReader{in: stdin, flush: t.flush}, 512<<10)
	for line, err := range textio.AllLines(in, textio.MaxLine) {
		if err != nil {
			return cmp.Or(t.flush(), fmt.Errorf("standard input: %w", err))
		}
		t.ask(line.Text)
	}
	return t.flush()
}

// A flushingReader sends the answers so far before it waits for more input. A
// program that drives the command through pipes gets each answer at once, and
// a long list does not cost a write for each line.
type flushingReader struct {
	in    io.Reader
	flush func() error
}

func (r flushingReader) Read(p []byte) (int, error) {
	if err := r.flush(); err != nil {
		return 0, err
	}
	return r.in.Read(p)
}

func (t *Translator) ask(line []byte) {
	t.batch.add(t.parse(line))
	if t.batch.full() {
		t.batch.answer(t.out, t.appendAnswer)
		t.batch.fit(tuneMemory(t.demangled, t.target.isIndexed()))
	}
}

func (t *Translator) flush() error {
	t.batch.answer(t.out, t.appendAnswer)
	return t.out.Flush()
}

func (t *Translator) appendAnswer(b []byte, q question) []byte {
	t.locations = t.locations[:0]
	if q.valid {
		t.lookUp(t.target.base + q.addr)
	}
	return t.format.appendAnswer(b, q.addr, t.locations)
}

// lookUp appends the locations of an ELF address to t.locations.
func (t *Translator) lookUp(addr uint64) {
	var err error
	t.locations, err = t.symbolizer.AppendELF(t.locations, t.target.module, addr)
	t.warn(err)
	innermost := &t.locations[0]
	if t.opts.Demangle && demangle.IsMangled(innermost.Linkage) {
		t.demangled = true
	}
	if innermost.File == "" && innermost.Function != "" && !innermost.Inlined {
		innermost.File = t.target.fileOfSymbol(addr)
	}
}

// maxWarnings keeps a badly damaged file from burying the answers.
const maxWarnings = 10

// warn reports each cause once. Err may be nil.
func (t *Translator) warn(err error) {
	if err == nil || errors.Is(err, symbol.ErrNotFound) || len(t.warned) > maxWarnings {
		return
	}
	if t.warned[err.Error()] {
		return
	}
	t.warned[err.Error()] = true
	if len(t.warned) > maxWarnings {
		err = errors.New("further warnings are left out")
	}
	t.opts.Warn(err)
}

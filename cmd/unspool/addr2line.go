package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"unicode"

	"example.com/unspool/internal/object"
	"example.com/unspool/internal/text"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

func runAddr2line(env *environment, args []string) error {
	opts, addresses, err := parseAddr2lineFlags(env, args)
	if err != nil {
		return err
	}
	if opts.version {
		return printVersion(env)
	}
	store := module.NewStore(&module.Options{DebugDirs: opts.debugDirs})
	defer func() { _ = store.Close() }()
	t, err := newTranslator(env, opts, store)
	if err != nil {
		return err
	}
	if len(addresses) == 0 {
		return t.translateInput()
	}
	for _, arg := range addresses {
		t.ask(bytes.TrimSpace([]byte(arg)))
	}
	return t.flush()
}

// A translator answers the questions about one file.
type translator struct {
	env        *environment
	opts       *addr2lineOptions
	module     *module.Module
	symbolizer *symbol.Symbolizer
	base, last uint64 // inputs are offsets from base, up to last
	out        *bufio.Writer
	warned     map[string]bool

	batchSize int
	questions []question // not answered yet
	order     []uint64
	answers   []byte
	locations []symbol.Location
}

// A question is one line of input.
type question struct {
	addr       uint64
	valid      bool
	start, end int // of its answer
}

// Lookups in the order of their addresses find their tables in the processor's
// cache, and take a third of the time. So questions are answered in batches,
// whose answers come to about batchBytes.
const (
	batchBytes    = 2 << 20
	firstBatch    = 1 << 10
	batchSizeBits = 16
)

func newTranslator(env *environment, opts *addr2lineOptions, store *module.Store) (*translator, error) {
	names := symbol.Mangled
	if opts.demangles() && opts.functions {
		names = symbol.Full
	}
	t := &translator{
		env: env, opts: opts, last: math.MaxUint64,
		module: store.Module(opts.ref()),
		// Callers seldom ask twice, and keeping an answer costs as much as finding it.
		symbolizer: symbol.New(&symbol.Options{Names: names, CacheBytes: -1}),
		out:        bufio.NewWriterSize(env.stdout, 64<<10),
		warned:     map[string]bool{},
		batchSize:  firstBatch,
	}
	newFetcher(env).ensure(t.module)
	err := (*object.Handle)(t.module).Use(func(o *object.Object) error {
		if opts.section == "" {
			return nil
		}
		s := o.Main.Find(opts.section)
		if s == nil || s.Size == 0 {
			return fmt.Errorf("%s: cannot find section %s", o.Main.Path, opts.section)
		}
		t.base, t.last = s.Addr, s.Size-1
		return nil
	})
	return t, err
}

func (t *translator) translateInput() error {
	in := bufio.NewReaderSize(flushingReader{t.env.stdin, t.flush}, 256<<10)
	for line, err := range text.Lines(in, text.MaxLine) {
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

func (t *translator) ask(line []byte) {
	addr, ok := t.parse(line)
	t.questions = append(t.questions, question{addr: addr, valid: ok && addr <= t.last})
	if len(t.questions) == t.batchSize {
		t.answerBatch()
		t.batchSize = min(max(t.batchSize*(batchBytes>>4)/(len(t.answers)>>4+1), 1), 1<<batchSizeBits)
	}
}

func (t *translator) flush() error {
	t.answerBatch()
	return t.out.Flush()
}

// answerBatch leaves a failed write to show at the next flush.
func (t *translator) answerBatch() {
	t.order, t.answers = t.order[:0], t.answers[:0]
	for i, q := range t.questions {
		t.order = append(t.order, q.addr<<batchSizeBits|uint64(i))
	}
	slices.Sort(t.order)
	for _, key := range t.order {
		q := &t.questions[key&(1<<batchSizeBits-1)]
		t.locations = t.locations[:0]
		if q.valid {
			var err error
			t.locations, err = t.symbolizer.AppendELF(t.locations, t.module, t.base+q.addr)
			t.warn(err)
		}
		q.start = len(t.answers)
		t.answers = t.opts.appendAnswer(t.answers, q.addr, t.locations)
		q.end = len(t.answers)
	}
	for _, q := range t.questions {
		_, _ = t.out.Write(t.answers[q.start:q.end])
	}
	t.questions = t.questions[:0]
}

// parse reads a hexadecimal address, or SYMBOL[+OFFSET].
func (t *translator) parse(line []byte) (addr uint64, ok bool) {
	if addr, ok := text.ParseHex(line); ok {
		return addr, true
	}
	// As GNU does, ignore what follows an address in a log or a listing.
	field, _ := text.Field(line)
	if addr, ok := text.ParseHex(bytes.TrimRight(field, ",:;")); ok {
		return addr, true
	}
	name, offset := splitOffset(line)
	if len(name) == 0 || name[0] != '_' && !unicode.IsLetter(rune(name[0])) {
		return 0, false
	}
	start, err := t.symbolizer.Address(t.module, name)
	t.warn(err)
	if err != nil || start < t.base {
		return 0, false
	}
	return start - t.base + offset, true
}

// maxWarnings keeps a badly damaged file from burying the answers.
const maxWarnings = 10

// warn reports each cause once.
func (t *translator) warn(err error) {
	if err == nil || errors.Is(err, symbol.ErrNotFound) || len(t.warned) > maxWarnings {
		return
	}
	message := err.Error()
	if t.warned[message] {
		return
	}
	if t.warned[message] = true; len(t.warned) > maxWarnings {
		message = "further warnings are left out"
	}
	t.env.warnf("%s", message)
}

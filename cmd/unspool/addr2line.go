package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"unicode"

	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/lang/demangle"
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
	addr2lineTarget
	env        *environment
	format     addr2lineFormat
	symbolizer *symbol.Symbolizer
	out        *bufio.Writer
	warned     map[string]bool
	batch      batch
	demangled  bool
	locations  []symbol.Location
}

func newTranslator(env *environment, opts *addr2lineOptions, store *module.Store) (*translator, error) {
	target, err := openTarget(env, opts, store)
	if err != nil {
		return nil, err
	}
	form := symbol.Mangled
	if opts.demangles() && opts.functions {
		form = symbol.Full
	}
	return &translator{
		env: env, format: addr2lineFormat{addr2lineOptions: opts}, addr2lineTarget: target,
		// Callers seldom ask twice, and keeping an answer costs as much as finding it.
		symbolizer: symbol.New(&symbol.Options{Names: form, CacheBytes: -1}),
		out:        bufio.NewWriterSize(env.stdout, 64<<10),
		warned:     map[string]bool{},
	}, nil
}

func (t *translator) translateInput() error {
	in := bufio.NewReaderSize(flushingReader{t.env.stdin, t.flush}, 512<<10)
	for line, err := range textio.Lines(in, textio.MaxLine) {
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
	if t.batch.add(t.parse(line)); t.batch.full() {
		t.batch.answer(t.out, t.appendAnswer)
		t.tune()
	}
}

// tune trades memory for speed once the list proves long. Most of the heap is
// tables that stay, so it may grow by only 40% between collections. Where there
// is no demangling, whose garbage fills any room it is given, a small heap gets
// more, so that it is not collected over and over.
func (t *translator) tune() {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	live := max(sample[0].Value.Uint64(), 4<<20)
	batchBytes, percent := 8<<20, 40+int(100*(48<<20)/live)
	if t.demangled {
		batchBytes, percent = max(512<<10, 1<<bits.Len64(live)/32), 40
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
	t.batch.fit(batchBytes)
}

func (t *translator) flush() error {
	t.batch.answer(t.out, t.appendAnswer)
	return t.out.Flush()
}

func (t *translator) appendAnswer(b []byte, q question) []byte {
	t.locations = t.locations[:0]
	if q.valid {
		var err error
		t.locations, err = t.symbolizer.AppendELF(t.locations, t.module, t.base+q.addr)
		t.warn(err)
		l := &t.locations[0]
		t.demangled = t.demangled || demangle.IsMangled(l.Linkage) && t.format.demangles()
		if l.File == "" && l.Function != "" && !l.Inlined {
			l.File = t.fileOfSymbol(t.base + q.addr)
		}
	}
	return t.format.appendAnswer(b, q.addr, t.locations)
}

// parse reads a hexadecimal address, or SYMBOL[+OFFSET].
func (t *translator) parse(line []byte) question {
	addr, ok := textio.ParseHex(line)
	if !ok {
		// As GNU does, ignore what follows an address in a log or a listing.
		field, _ := textio.Field(line)
		addr, ok = textio.ParseHex(bytes.TrimRight(field, ",:;"))
	}
	if ok {
		return question{addr, addr <= t.last}
	}
	name, offset := splitOffset(line)
	if len(name) == 0 || name[0] != '_' && !unicode.IsLetter(rune(name[0])) {
		return question{}
	}
	start, err := t.symbolizer.Address(t.module, name)
	if t.warn(err); err != nil {
		return question{}
	}
	return question{start + offset - t.base, true}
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

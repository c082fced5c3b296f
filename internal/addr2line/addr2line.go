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
	"runtime"
	"slices"
	"sync"

	"example.com/unspool/internal/base/textio"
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
	// LongList is called once if the questions prove many, before most are answered.
	LongList func()
}

// A Translator answers the questions about one file.
//
// It gathers them into batches. All cores answer a batch, and it is then written
// while the next is read and answered.
type Translator struct {
	opts       *Options
	longList   sync.Once
	target     target
	symbolizer *symbol.Symbolizer // finds the addresses of names
	workers    []*worker
	warned     map[string]bool

	filling *batch
	limit   int // on the questions in a batch

	// These belong to the goroutine that writes, until writing is done.
	writing  sync.WaitGroup
	written  *batch
	out      *bufio.Writer
	writeErr error
}

// New opens the file that opts names. The answers go to w.
func New(w io.Writer, store *module.Store, opts *Options) (*Translator, error) {
	target, err := openTarget(store, opts)
	if err != nil {
		return nil, err
	}
	return &Translator{
		opts:       opts,
		target:     target,
		symbolizer: symbol.New(&symbol.Options{CacheBytes: symbol.NoCache}),
		warned:     map[string]bool{},
		filling:    new(batch),
		limit:      minBatch,
		written:    new(batch),
		out:        bufio.NewWriterSize(w, 64<<10),
	}, nil
}

// AnswerArguments answers each of args.
func (t *Translator) AnswerArguments(args []string) error {
	for _, arg := range args {
		if err := t.ask(bytes.TrimSpace([]byte(arg))); err != nil {
			return err
		}
	}
	return t.finish()
}

// AnswerInput answers each line of standard input, without waiting for the next.
func (t *Translator) AnswerInput(stdin io.Reader) error {
	in := bufio.NewReaderSize(textio.FlushingReader{In: stdin, Flush: t.answerBatch}, 512<<10)
	for line, err := range textio.AllLines(in, textio.MaxLine) {
		if err != nil {
			return cmp.Or(t.finish(), fmt.Errorf("standard input: %w", err))
		}
		if err := t.ask(line.Text); err != nil {
			return err
		}
	}
	return t.finish()
}

func (t *Translator) ask(line []byte) error {
	b := t.filling
	b.questions = append(b.questions, t.parse(line))
	if len(b.questions) < t.limit {
		return nil
	}
	return t.answerBatch()
}

// finish answers the questions that are left, and waits until all is written.
func (t *Translator) finish() error {
	_ = t.answerBatch() // its error stays in t.writeErr
	t.writing.Wait()
	return t.writeErr
}

// answerBatch answers the questions so far, and starts to write the answers. If
// it returns an error, which is that of a write, no writing is under way.
func (t *Translator) answerBatch() error {
	b := t.filling
	count := len(b.questions)
	if count == 0 {
		return nil
	}
	if count >= minBatch {
		t.longList.Do(t.opts.LongList)
	}
	t.findAnswers(b)
	if count >= minBatch {
		t.fitBatches(b)
	}
	t.writing.Wait()
	if t.writeErr != nil {
		return t.writeErr
	}
	t.filling, t.written = t.written, b
	// Someone may be waiting for a few answers, and a goroutine would only delay them.
	// An index answers so fast that a second batch's memory costs a tenth more time.
	if count < minBatch || t.target.isIndexed() {
		t.write()
		t.filling, t.written = b, t.filling
		return t.writeErr
	}
	t.writing.Go(t.write)
	return nil
}

func (t *Translator) write() {
	t.written.write(t.out)
	t.writeErr = t.out.Flush()
}

// findAnswers lends b's buffers to as many workers as it has work for.
func (t *Translator) findAnswers(b *batch) {
	count := min(runtime.GOMAXPROCS(0), len(b.questions)/minRun+1)
	for len(t.workers) < count {
		t.workers = append(t.workers, newWorker(&t.target, t.opts))
	}
	for len(b.buffers) < count {
		b.buffers = append(b.buffers, arena{})
	}
	workers := t.workers[:count]
	for i, w := range workers {
		w.text = &b.buffers[i]
		w.text.reset()
	}
	for _, problem := range answerAll(b, workers) {
		t.warn(problem)
	}
}

// fitBatches sizes the next batches by the answers in b.
func (t *Translator) fitBatches(b *batch) {
	demangling := slices.ContainsFunc(t.workers, func(w *worker) bool { return w.demangled })
	limit := tuneMemory(demangling, t.target.isIndexed()) / b.bytesPerAnswer()
	t.limit = min(max(limit, minBatch), maxBatch)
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

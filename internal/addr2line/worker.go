package addr2line

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"example.com/unspool/internal/addr2line/bulk"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/lang/demangle"
	"example.com/unspool/symbol"
)

// A worker looks up, demangles and spells answers on one goroutine.
type worker struct {
	target *target
	format format
	names  bulk.Demangling

	text      *arena            // holds the answers
	locations []symbol.Location // reused from one answer to the next
	demangled bool              // some name has needed demangling
}

func newWorker(target *target, opts *Options) *worker {
	w := &worker{target: target, format: format{Options: opts}}
	switch {
	case !opts.Demangle || !opts.Functions:
		w.names = bulk.NoName
	case opts.Inlines:
		w.names = bulk.EveryName
	default:
		w.names = bulk.InnermostName
	}
	return w
}

// A run is the questions of a batch that one worker answers at a time.
type run struct {
	questions []question
	answers   [][]byte
	problems  []error // each distinct one, up to one more than maxWarnings
}

const (
	// minRun is the fewest questions that are worth waking another core for.
	minRun = 64
	// runsPerWorker keeps the workers busy to the end, though runs differ in cost.
	runsPerWorker = 32
)

// answerAll fills b.answers with the help of the workers, and returns the problems
// that they met in the order of their addresses.
func answerAll(b *batch, workers []*worker) (problems []error) {
	b.sort()
	b.answers = resize(b.answers, len(b.sorted))
	each := min(len(b.sorted)/(minRun*len(workers))+1, runsPerWorker)
	runs := make([]run, each*len(workers))
	for i := range runs {
		from, to := i*len(b.sorted)/len(runs), (i+1)*len(b.sorted)/len(runs)
		runs[i] = run{questions: b.sorted[from:to], answers: b.answers[from:to]}
	}

	var taken atomic.Int64
	work := func(w *worker) {
		for {
			turn := int(taken.Add(1)) - 1
			if turn >= len(runs) {
				return
			}
			// Runs that are taken one after the other lie far apart, since a unit of
			// DWARF is decoded by one goroutine at a time.
			w.answerRun(&runs[turn%len(workers)*each+turn/len(workers)])
		}
	}
	var others sync.WaitGroup
	for _, w := range workers[1:] {
		others.Go(func() { work(w) })
	}
	work(workers[0])
	others.Wait()

	for i := range runs {
		problems = append(problems, runs[i].problems...)
	}
	return problems
}

// answerRun holds the file open for the whole run.
func (w *worker) answerRun(r *run) {
	if w.tryAnswers(r, 0, len(r.questions)) == nil {
		return
	}
	// The file changed or could not be read, so none of those answers can be trusted.
	r.problems = nil
	for i, q := range r.questions {
		if err := w.tryAnswers(r, i, i+1); err != nil {
			if q.valid {
				r.note(err)
			}
			r.answers[i] = w.spell(q, nil)
		}
	}
}

// tryAnswers answers r.questions[from:to].
func (w *worker) tryAnswers(r *run, from, to int) error {
	return w.target.use(func(o *objfile.OpenModule) error {
		for i := from; i < to; i++ {
			q := r.questions[i]
			w.locations = w.locations[:0]
			if q.valid {
				r.note(w.lookUp(o, w.target.base+q.addr))
			}
			r.answers[i] = w.spell(q, w.locations)
		}
		return nil
	})
}

// lookUp appends the locations of an ELF address to w.locations.
func (w *worker) lookUp(o *objfile.OpenModule, addr uint64) (err error) {
	w.locations, err = bulk.Append(w.locations, o, addr, w.names)
	innermost := &w.locations[0]
	if w.names != bulk.NoName && demangle.IsMangled(innermost.Linkage) {
		w.demangled = true
	}
	if innermost.File == "" && innermost.Function != "" && !innermost.Inlined {
		innermost.File = fileOfSymbol(o, addr)
	}
	return err
}

// spell returns the text of an answer, which lies in w.text.
func (w *worker) spell(q question, locations []symbol.Location) []byte {
	return w.text.keep(w.format.appendAnswer(w.text.room(), q.addr, locations))
}

// note remembers an error that cost an answer. Err may be nil.
func (r *run) note(err error) {
	if err == nil || errors.Is(err, symbol.ErrNotFound) || len(r.problems) > maxWarnings {
		return
	}
	text := err.Error()
	if !slices.ContainsFunc(r.problems, func(known error) bool { return known.Error() == text }) {
		r.problems = append(r.problems, err)
	}
}

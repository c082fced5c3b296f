package doctor

import (
	"cmp"
	"context"
	"iter"

	"example.com/unspool/capture"
	"example.com/unspool/internal/stacks"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// Options configures Diagnose. A nil *Options is the defaults.
type Options struct {
	// Unwind is how the stacks are walked. If it allows only some methods,
	// each stack is also walked with all of them, to find the frames that go
	// missing without ending the stack.
	Unwind unwind.Options
	// Prepare, if set, is called once for each module on a stack before it is
	// judged. It is the place to call the module's Fetch.
	Prepare func(*module.Module)
}

// Diagnose reads samples to their end, as from [capture.Reader.Samples]. If
// that is an error, it is returned with the report on the samples before it.
func Diagnose(samples iter.Seq2[*capture.Sample, error], opts *Options) (*Report, error) {
	d := newDiagnosis(cmp.Or(opts, &Options{}))
	for s, err := range samples {
		if err != nil {
			return d.finish(), err
		}
		d.add(s)
	}
	return d.finish(), nil
}

// A diagnosis is a Report in the making.
type diagnosis struct {
	report  Report
	methods []unwind.Method // nil if the user allowed all
	// chosen walks as the user asked. If that is with only some methods,
	// reference walks with all.
	chosen, reference *stacks.Tracer

	sample    *capture.Sample  // the one that is being judged
	practice  practice         // of all samples so far
	askedCopy int              // the size of stack copy that the profiler was asked for, once that has shown
	processes map[int]*process // by PID; only those that have run generated code

	hasGoroutines   bool // some stack is a goroutine's
	namesPython     bool // some stack names its Python functions
	singleAddresses int  // how many samples were one recorded address
	tallies         map[cause]*tally

	modules     map[*module.Module]*seenModule
	moduleOrder []*seenModule         // as first seen, which makes ties deterministic
	spaces      map[int]*module.Space // the latest of each process, by PID
}

func newDiagnosis(opts *Options) *diagnosis {
	d := &diagnosis{
		report:    Report{Ends: map[unwind.Reason]int{}},
		methods:   opts.Unwind.Methods,
		practice:  practice{someMethods: opts.Unwind.Methods != nil},
		processes: map[int]*process{},
		tallies:   map[cause]*tally{},
		modules:   map[*module.Module]*seenModule{},
		spaces:    map[int]*module.Space{},
	}
	tracing := stacks.Options{
		Unwinder:   unwind.New(&opts.Unwind),
		Symbolizer: symbol.New(&symbol.Options{NoLines: true, Names: symbol.Mangled}),
	}
	if opts.Prepare != nil {
		tracing.Prepare = oncePerModule(opts.Prepare)
	}
	d.chosen = stacks.NewTracer(tracing)
	if d.methods != nil {
		allMethods := opts.Unwind
		allMethods.Methods = nil
		tracing.Unwinder = unwind.New(&allMethods)
		d.reference = stacks.NewTracer(tracing)
	}
	return d
}

// oncePerModule keeps two tracers from each preparing the same module.
func oncePerModule(prepare func(*module.Module)) func(context.Context, *module.Module) (done bool) {
	prepared := map[*module.Module]bool{}
	return func(_ context.Context, m *module.Module) bool {
		if !prepared[m] {
			prepared[m] = true
			prepare(m)
		}
		return true
	}
}

func (d *diagnosis) add(s *capture.Sample) {
	st := d.chosen.Unwind(context.Background(), s)
	d.report.Stacks++
	d.report.Ends[st.End.Reason]++
	d.report.Frames += len(st.Frames)
	d.sample = s
	d.practice.add(s)
	d.noteGenerated(st)
	d.noteGoroutines(st)
	d.notePython(st)
	d.blameUnnamed(st)
	if st.End.Reason == unwind.RecordedOnly && len(st.Frames) == 1 {
		d.singleAddresses++
	}
	if d.reference != nil && st.End.Reason != unwind.RecordedOnly {
		whole := d.reference.Unwind(context.Background(), s)
		d.blameMethods(st, whole)
		st = whole // whatever ends this one early is not the fault of the methods
	}
	d.blameEnd(st)
	for _, site := range st.Sites {
		if site.Module != nil {
			d.noteModule(&site.Mapping).frames++
		}
	}

	// The limit keeps a recording of many short processes from holding all their spaces.
	const maxSpaces = 1024
	d.spaces[s.PID] = s.Thread.Space
	if len(d.spaces) > maxSpaces {
		d.noteMappedModules()
	}
}

func (d *diagnosis) finish() *Report {
	d.noteMappedModules()
	if d.singleAddresses > 0 && d.singleAddresses == d.report.Stacks {
		d.tallyOf(NoCallGraph, nil).stacks = d.singleAddresses
	}
	r := d.report
	r.Modules = d.listModules()
	r.Weakest = d.rankFindings()
	return &r
}

package doctor

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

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
	methods []unwind.Method
	// chosen walks as the user asked. If that is with only some methods,
	// reference walks with all.
	chosen, reference *stacks.Tracer

	lone    int // samples that are one recorded address
	links   map[linkKey]*link
	modules map[*module.Module]*seenModule
	spaces  map[int]*module.Space // the latest of each process
	order   []*seenModule         // as first seen, which makes ties deterministic
}

// A seenModule is a module of the capture.
type seenModule struct {
	handle   *module.Module
	name     string
	frames   int
	examined *exam
}

func (m *seenModule) exam() *exam {
	if m.examined == nil {
		m.examined = examine(m.handle, m.name)
	}
	return m.examined
}

// A linkKey is a problem and where it lies: in a module, in a mapping that has
// none, or in neither.
type linkKey struct {
	problem Problem
	module  *seenModule
	mapping string
}

type link struct {
	stacks, frames int
	lastStack      int // the latest stack that was counted, numbered from 1
}

func newDiagnosis(opts *Options) *diagnosis {
	d := &diagnosis{
		report:  Report{Ends: map[unwind.Reason]int{}},
		methods: opts.Unwind.Methods,
		links:   map[linkKey]*link{},
		modules: map[*module.Module]*seenModule{},
		spaces:  map[int]*module.Space{},
	}
	walking := stacks.Options{Unwinder: unwind.New(&opts.Unwind), Symbolizer: symbol.New(&symbol.Options{NoLines: true, Names: symbol.Mangled})}
	if opts.Prepare != nil {
		prepared := map[*module.Module]bool{} // by either walker
		walking.Prepare = func(_ context.Context, m *module.Module) (done bool) {
			if !prepared[m] {
				prepared[m] = true
				opts.Prepare(m)
			}
			return true
		}
	}
	d.chosen = stacks.NewTracer(walking)
	if d.methods != nil {
		all := opts.Unwind
		all.Methods = nil
		walking.Unwinder = unwind.New(&all)
		d.reference = stacks.NewTracer(walking)
	}
	return d
}

func (d *diagnosis) add(s *capture.Sample) {
	st := d.chosen.Unwind(context.Background(), s)
	d.report.Stacks++
	d.report.Ends[st.End.Reason]++
	d.report.Frames += len(st.Frames)
	d.blameUnnamed(st)
	if st.End.Reason == unwind.RecordedOnly && len(st.Frames) == 1 {
		d.lone++
	}
	if d.reference != nil && st.End.Reason != unwind.RecordedOnly {
		whole := d.reference.Unwind(context.Background(), s)
		d.blameMethods(st, whole)
		st = whole
	}
	d.blameEnd(st)
	for _, site := range st.Sites {
		if site.Module != nil {
			d.note(&site.Mapping).frames++
		}
	}

	const maxSpaces = 1024
	if d.spaces[s.PID] = s.Thread.Space; len(d.spaces) > maxSpaces {
		d.noteMapped()
	}
}

// note lists the module of a mapping in the report.
func (d *diagnosis) note(mapping *module.Mapping) *seenModule {
	m := d.modules[mapping.Module]
	if m == nil {
		m = &seenModule{handle: mapping.Module, name: mapping.Name}
		d.modules[mapping.Module], d.order = m, append(d.order, m)
	}
	return m
}

// noteMapped lists the modules that are mapped, whether or not on a stack.
func (d *diagnosis) noteMapped() {
	for _, pid := range slices.Sorted(maps.Keys(d.spaces)) {
		for m := range d.spaces[pid].All() {
			if m.Module != nil {
				d.note(&m)
			}
		}
	}
	clear(d.spaces)
}

// link returns the tally of a problem at site, which is nil for a problem of
// the capture.
func (d *diagnosis) link(p Problem, site *stacks.Site) *link {
	key := linkKey{problem: p}
	if site != nil && site.Module != nil {
		key.module = d.note(&site.Mapping)
	} else if site != nil {
		key.mapping = site.Mapping.Name
	}
	l := d.links[key]
	if l == nil {
		l = new(link)
		d.links[key] = l
	}
	return l
}

// blame counts the current stack against a problem, at most once.
func (d *diagnosis) blame(p Problem, site *stacks.Site) {
	if l := d.link(p, site); l.lastStack != d.report.Stacks {
		l.lastStack = d.report.Stacks
		l.stacks++
	}
}

func (d *diagnosis) finish() *Report {
	d.noteMapped()
	if d.lone > 0 && d.lone == d.report.Stacks {
		d.link(NoCallGraph, nil).stacks = d.lone
	}
	r := d.report
	r.Modules = d.listModules()
	r.Weakest = d.rankLinks()
	return &r
}

// listModules lists a file once, though each process may have its own handle.
func (d *diagnosis) listModules() (list []Module) {
	type file struct {
		name string
		id   module.BuildID
		ok   bool
	}
	index := map[file]int{}
	for _, m := range d.order {
		info, err := m.handle.Info()
		key := file{cmp.Or(m.name, info.Path), info.BuildID, err == nil}
		i, seen := index[key]
		if !seen {
			i, index[key] = len(list), len(list)
			list = append(list, m.exam().Module)
		}
		list[i].Frames += m.frames
	}
	slices.SortStableFunc(list, func(a, b Module) int {
		return cmp.Or(cmp.Compare(b.Frames, a.Frames), cmp.Compare(a.Name, b.Name))
	})
	return list
}

func (d *diagnosis) rankLinks() (ranked []Finding) {
	index := map[Finding]int{}
	for key, l := range d.links {
		f := d.describe(key)
		i, seen := index[f]
		if !seen {
			i, index[f] = len(ranked), len(ranked)
			ranked = append(ranked, f)
		}
		ranked[i].Stacks += l.stacks
		ranked[i].Frames += l.frames
	}
	// Harm is the share of stacks broken or of frames unnamed, whichever is larger.
	harm := func(f Finding) float64 {
		return max(float64(f.Stacks)/float64(d.report.Stacks), float64(f.Frames)/float64(max(d.report.Frames, 1)))
	}
	slices.SortFunc(ranked, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(tier(a), tier(b)), cmp.Compare(harm(b), harm(a)), cmp.Compare(b.Stacks, a.Stacks),
			cmp.Compare(a.Module, b.Module), cmp.Compare(a.Problem, b.Problem), cmp.Compare(a.Remedy, b.Remedy), cmp.Compare(a.Detail, b.Detail))
	})
	return ranked
}

// tier puts last what any walk by frame pointer suffers, whatever the user
// builds. It touches most stacks, and would hide the module that can be mended.
func tier(f Finding) int {
	if f.Problem == TooFewMethods || f.Problem == NoFramePointers && isCLibrary(f.Module) {
		return 1
	}
	return 0
}

func (d *diagnosis) describe(key linkKey) Finding {
	if key.module == nil {
		f := Finding{Problem: key.problem, Module: key.mapping}
		f.Detail, f.Remedy = captureWords(key.problem)
		return f
	}
	e := key.module.exam()
	if key.problem == NoSymbols && e.debugErr != nil {
		return e.advise(BadDebugFile)
	}
	return e.advise(key.problem)
}

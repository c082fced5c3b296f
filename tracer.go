package unspool

import (
	"context"
	"iter"
	"slices"

	"example.com/unspool/capture"
	"example.com/unspool/internal/elf/funcstart"
	"example.com/unspool/internal/stacks"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// Options holds the options of each stage. Nil and zero fields mean the command's
// defaults, except that nothing is fetched without a Fetcher.
type Options struct {
	// Capture says where a capture's files are. Its Warn also receives the first
	// problem of each module, and each fetch that fails. A Tracer uses only Warn,
	// and Root and Confine for source files.
	Capture capture.Options
	Unwind  unwind.Options
	// Symbols says how frames are named. Places are kept anyway, so a CacheBytes
	// of zero means no further cache.
	Symbols symbol.Options
	// NoSymbols leaves frames without function, file and line.
	NoSymbols bool
	// TailCalls adds the functions that were left by a tail call, where DWARF's call sites
	// leave no doubt. Where several chains of them are possible, it adds what they share.
	TailCalls bool
	// Guess goes on where a file is missing or the stack is damaged, by frame pointer
	// and then by scanning. Such frames have [Place.Guess] set.
	Guess bool
	// Store holds the files that File and Process open. Nil means one of their own,
	// which is closed with the loop. A shared one parses each file only once.
	Store *module.Store
	// Fetcher, such as debuginfod.FromEnv(), is asked once for what each module
	// lacks, when a stack first enters it. After three failures in a row it is
	// left alone for ten minutes. A file that it does not have is no failure.
	Fetcher module.Fetcher

	// OnlyCrashed leaves out the threads that have not [Stack.Crashed], and OnlyThreads
	// those whose name and decimal ID it does not list. They apply to File, Process and TraceEach.
	OnlyCrashed bool
	OnlyThreads []string
	// Registers gives each frame its known registers, in Stack.Details.
	Registers bool
	// SourceLines gives each frame its line of source there, and that many on each side. A
	// file is looked for under Capture.Root, and then on the host unless Capture.Confine is set.
	SourceLines int
	// Modules fills Stack.Modules, which opens every module's file.
	Modules bool
}

// ErrNoModule is wrapped by the warning about a module whose file is missing,
// damaged or of another build. Stacks end there, and its frames have no names
// unless there is a debug file or an index of it.
var ErrNoModule = stacks.ErrNoModule

// A Tracer unwinds and names samples from any source: a pipe, a ring buffer, a
// crash handler. It is for one goroutine; several may work on one Store's modules.
// Its memory is bounded, however long it runs.
type Tracer struct {
	tracer *stacks.Tracer
}

// NewTracer returns a Tracer. Opts may be nil.
func NewTracer(opts *Options) *Tracer {
	if opts == nil {
		opts = &Options{}
	}
	stages := stacks.Options{Unwinder: unwind.New(&opts.Unwind), Guess: opts.Guess, Warn: opts.Capture.Warn}
	// A limit that the user has set is meant to bound the work too.
	if opts.Unwind.MaxFrames <= 0 {
		stages.OuterWalk = &unwind.Options{Methods: slices.Clone(opts.Unwind.Methods)}
	}
	if !opts.NoSymbols {
		symbols := opts.Symbols
		if symbols.CacheBytes == 0 {
			symbols.CacheBytes = -1
		}
		stages.Symbolizer = symbol.New(&symbols)
		stages.FunctionAddr = funcstart.Find
	}
	stages.TailCalls = opts.TailCalls
	stages.Selection = stacks.Selection{Crashed: opts.OnlyCrashed, Threads: slices.Clone(opts.OnlyThreads)}
	stages.Extras = stacks.Extras{Registers: opts.Registers, Modules: opts.Modules}
	if opts.SourceLines > 0 {
		stages.Extras.Source = &stacks.SourceFiles{Context: opts.SourceLines, Root: opts.Capture.Root, Confine: opts.Capture.Confine}
	}
	if opts.Fetcher != nil {
		downloader := &stacks.Downloader{Fetcher: opts.Fetcher, Warn: opts.Capture.Warn}
		stages.Prepare = downloader.Prepare
	}
	return &Tracer{tracer: stacks.NewTracer(stages)}
}

// Trace overwrites dst with the stack of s, and reuses the memory of dst.Frames.
// It allocates nothing for places that it has seen, except for a new Fault, a
// Message and Details.
//
// It cannot fail: dst.End says why the stack ended. Ctx bounds fetching alone. Once
// it has ended, frames are unwound and named with the files that are at hand.
func (t *Tracer) Trace(ctx context.Context, dst *Stack, s *capture.Sample) {
	t.tracer.Trace(ctx, dst.internal(), s)
}

// TraceEach calls use with the stack of each sample, in order. The Stack is valid
// until use returns. The first error of samples or of use ends it, and is returned.
//
// On a profile it is faster than a loop over Trace, as it names stacks on a second
// goroutine while this one reads and unwinds. So use and Options.Capture.Warn may be
// called from that goroutine, while samples runs on. Calls of use never overlap, and
// are all over when TraceEach returns. If use panics, so does TraceEach.
func (t *Tracer) TraceEach(ctx context.Context, samples iter.Seq2[*capture.Sample, error], use func(*Stack) error) error {
	return t.tracer.TraceEach(ctx, samples, func(s *stacks.Stack) error { return use(publicStack(s)) })
}

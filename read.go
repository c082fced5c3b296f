package unspool

import (
	"context"
	"iter"

	"example.com/unspool/capture"
	"example.com/unspool/module"
)

// File yields the named stack of each thread or sample in a core, minidump, perf.data or
// snapshot, in the order of "unspool stack". The caller owns each Stack.
//
// The file is opened when the loop starts and closed when it ends. An error, which
// comes with a nil Stack, ends the sequence. A stack that ends early is not one:
// see Stack.End. Once ctx has ended, the error is its error. Opts may be nil.
func File(ctx context.Context, path string, opts *Options) iter.Seq2[*Stack, error] {
	return traceAll(ctx, opts, func(store *module.Store, opts *capture.Options) (*capture.Reader, error) {
		return capture.OpenContext(ctx, path, store, opts)
	})
}

// Process is File for a running process, which it stops only while its stacks are
// copied. See [capture.Process] for what that takes.
func Process(ctx context.Context, pid int, opts *Options) iter.Seq2[*Stack, error] {
	return traceAll(ctx, opts, func(store *module.Store, opts *capture.Options) (*capture.Reader, error) {
		return capture.Process(ctx, pid, store, opts)
	})
}

// Record is File for samples of a running process, which it takes until ctx ends or
// the process exits. Neither is an error. See [capture.Record], and
// [capture.RecordCommand] for a program that is yet to run.
func Record(ctx context.Context, pid int, opts *Options) iter.Seq2[*Stack, error] {
	// The samples that are still on their way when ctx ends are yielded too.
	return traceAll(context.WithoutCancel(ctx), opts, func(store *module.Store, opts *capture.Options) (*capture.Reader, error) {
		return capture.Record(ctx, pid, store, opts)
	})
}

// An opener opens one capture.
type opener func(*module.Store, *capture.Options) (*capture.Reader, error)

func traceAll(ctx context.Context, opts *Options, open opener) iter.Seq2[*Stack, error] {
	if opts == nil {
		opts = &Options{}
	}
	return func(yield func(*Stack, error) bool) {
		err := traceEach(ctx, opts, open, func(s *Stack) bool { return yield(s, nil) })
		if err != nil {
			yield(nil, err)
		}
	}
}

// traceEach calls use with each stack of a capture, until it returns false.
func traceEach(ctx context.Context, opts *Options, open opener, use func(*Stack) bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Nothing is written to the store's files or the capture, so closing them cannot lose data.
	store := opts.Store
	if store == nil {
		store = module.NewStore(nil)
		defer func() { _ = store.Close() }()
	}
	reader, err := open(store, &opts.Capture)
	if err != nil {
		return err
	}
	defer func() { _ = reader.Close() }()

	tracer := NewTracer(opts)
	for sample, err := range reader.Samples() {
		if err != nil {
			return err
		}
		stack := new(Stack)
		wanted := tracer.tracer.TraceSelected(ctx, stack.internal(), sample)
		// A fetch that was cut off may have left this stack short.
		if err := ctx.Err(); err != nil {
			return err
		}
		if wanted && !use(stack) {
			break
		}
	}
	return nil
}

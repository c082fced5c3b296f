package capture

import (
	"context"
	"os"

	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/sampler"
	"example.com/unspool/module"
)

// Record samples a running process, with its present and future threads and
// descendants, until ctx ends or the process exits. The Reader yields samples as
// they are taken, and then ends without an error. Close it to stop early.
//
// A thread is sampled [Options.Frequency] times in each second of its CPU time, which
// is the sample's weight in nanoseconds. The process is neither stopped nor traced, and
// may be the caller's own. Where the user may not sample the kernel, as at
// kernel.perf_event_paranoid 2, time in system calls is left out, and the event is
// "cpu-clock:u" in place of "cpu-clock".
//
// With [Options.Python] it is traced after all, and each thread is stopped at its samples
// while its frames are read. Warn may then be called from another goroutine, and if the
// process is the caller's child, no Wait may be in progress.
//
// Samples that the caller does not read in time are lost: see [Reader.Lost]. An error
// that wraps [fs.ErrPermission] names the remedy. Off Linux it wraps [errors.ErrUnsupported].
func Record(ctx context.Context, pid int, store *module.Store, opts *Options) (*Reader, error) {
	return record(newInput(processName(pid), store, opts), func(in *source.Input) (sampler.Source, error) {
		return sampler.Attach(ctx, in, pid)
	})
}

// RecordCommand is [Record] for a program that is yet to run, which it samples from
// its first instruction. Once sampling is sure to work it calls start, which must start
// the program from the goroutine that it is called on:
//
//	capture.RecordCommand(ctx, func() (*os.Process, error) {
//		err := cmd.Start()
//		return cmd.Process, err
//	}, store, nil)
//
// The process stays the caller's, to be waited for once the Reader is closed. It runs on
// if sampling ends first. Messages call it [Options.Name].
func RecordCommand(ctx context.Context, start func() (*os.Process, error), store *module.Store, opts *Options) (*Reader, error) {
	name := "the command"
	if opts != nil && opts.Name != "" {
		name = opts.Name
	}
	return record(newInput(name, store, opts), func(in *source.Input) (sampler.Source, error) {
		return sampler.Launch(ctx, in, start)
	})
}

func record(in *source.Input, open func(*source.Input) (sampler.Source, error)) (*Reader, error) {
	if err := in.OpenExecutable(); err != nil {
		return nil, in.Named(err)
	}
	src, err := open(in)
	if err != nil {
		return nil, in.Named(err)
	}
	return newReader(in, Sampled, src), nil
}

// Lost returns how many samples [Record] or [RecordCommand] has had to drop so far,
// because they were not read in time. It may be called from any goroutine, and is zero
// for other captures.
func (r *Reader) Lost() uint64 {
	if src, ok := r.src.(sampler.Source); ok {
		return src.Lost()
	}
	return 0
}

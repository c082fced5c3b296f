package stacks

import (
	"cmp"
	"context"
	"iter"
	"runtime"

	"example.com/unspool/capture"
	"example.com/unspool/unwind"
)

// TraceEach calls use with the stack of each sample, in order, and returns the
// first error of either.
//
// The samples of a profile take about as long to read and unwind as to name and
// write, so a second goroutine does the latter. Unwinding stays with reading,
// because a sample's memory is reused for the next. Naming needs only the frames
// and the Space, which never changes.
func (t *Tracer) TraceEach(ctx context.Context, samples iter.Seq2[*capture.Sample, error], use func(*Stack) error) error {
	behind := &namer{tracer: t, use: use, queue: newQueue()}
	defer behind.stop()
	twoCores := runtime.GOMAXPROCS(0) > 1

	var frames []unwind.Frame
	var stack Stack
	for s, err := range samples {
		if err != nil {
			return cmp.Or(behind.catchUp(), err)
		}
		if twoCores && t.needsOnlyFrames(s) {
			if !t.opts.Selection.allows(s) {
				continue
			}
			var end unwind.End
			frames, end = t.opts.Unwinder.Append(frames[:0], &s.Thread)
			if end.Reason != unwind.FrameLimit && t.allPrepared(s, frames) {
				if err := behind.add(s, frames, end); err != nil {
					return err
				}
				continue
			}
		}
		// The Tracer is for one goroutine at a time, and the stacks must stay in order.
		if err := behind.catchUp(); err != nil {
			return err
		}
		if !t.TraceSelected(ctx, &stack, s) {
			continue
		}
		if err := use(&stack); err != nil {
			return err
		}
	}
	return behind.catchUp()
}

// needsOnlyFrames reports whether the stack of s can be made from its machine frames
// alone, once its registers and memory are gone. That is so for a profile's samples.
// Anything that Trace learns from a sample's memory must make this false.
func (t *Tracer) needsOnlyFrames(s *capture.Sample) bool {
	return s.Event != "" && s.Goroutine == nil && s.Signal == 0 && t.opts.Extras == Extras{} && !t.opts.Guess
}

// allPrepared reports whether frames enter no module that is yet to be prepared.
func (t *Tracer) allPrepared(s *capture.Sample, frames []unwind.Frame) bool {
	if t.opts.Prepare == nil {
		return true
	}
	for _, f := range frames {
		m, _ := s.Thread.Space.Find(f.Addr())
		if m.Module != nil && !t.prepared[m.Module] {
			return false
		}
	}
	return true
}

// A namer names and uses stacks on a goroutine of its own. While that runs, it
// alone touches the Tracer's sites and modules.
type namer struct {
	tracer *Tracer
	use    func(*Stack) error
	queue  *queue
	result chan outcome // nil while the goroutine is not running
}

// An outcome is how the namer's goroutine ended. If use panicked or called
// runtime.Goexit, the caller's goroutine does the same, as if it had made the call.
type outcome struct {
	returned bool
	err      error
	panicked any
}

// add queues a stack, and returns the error of use if an earlier one had any.
func (n *namer) add(s *capture.Sample, frames []unwind.Frame, end unwind.End) error {
	if n.result == nil {
		n.start()
	}
	if !n.queue.put(unwound{stack: stackWithoutFrames(s, end), space: s.Thread.Space}, frames, s.Interpreted) {
		return n.catchUp()
	}
	return nil
}

func (n *namer) start() {
	result := make(chan outcome, 1)
	n.result = result
	n.queue.open()
	go func() {
		var end outcome
		defer func() {
			end.panicked = recover()
			result <- end
		}()
		end.err = n.run()
		end.returned = true
	}()
}

// catchUp waits until every stack in the queue has been used, or use has failed.
func (n *namer) catchUp() error {
	if n.result == nil {
		return nil
	}
	n.queue.close()
	end := <-n.result
	n.result = nil
	if end.panicked != nil {
		panic(end.panicked)
	}
	if !end.returned {
		runtime.Goexit()
	}
	return end.err
}

// stop keeps the goroutine from outliving a panic of the sequence of samples.
func (n *namer) stop() { _ = n.catchUp() }

func (n *namer) run() error {
	defer n.queue.close() // Nothing more may be put in once use has failed.
	var stack Stack
	var machine MachineStack
	for b := n.queue.take(); b != nil; b = n.queue.take() {
		for i := range b.stacks {
			next := &b.stacks[i]
			machine.Frames = b.frames[next.firstFrame:next.endFrame]
			machine.End = next.stack.End
			n.tracer.name(&machine, next.space)
			frames := n.tracer.spliceTailCalls(machine.appendFrames(stack.Frames[:0]), &machine, next.space)
			stack = next.stack
			interpreted := b.interpreted[next.firstInterpreted:next.endInterpreted]
			stack.Frames = n.tracer.spliceInterpreted(frames, interpreted, stack.End.Reason)
			if err := n.use(&stack); err != nil {
				return err
			}
		}
	}
	return nil
}

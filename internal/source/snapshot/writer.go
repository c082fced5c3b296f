package snapshot

import (
	"io"
	"slices"

	"example.com/unspool/cause"
	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/postmortem"
	"example.com/unspool/internal/source/snapshot/snapfile"
	"example.com/unspool/machine"
	"example.com/unspool/unwind"
)

// A Writer is the inside of capture.Writer, which says what a snapshot keeps.
// It is ready to use once Out is set.
type Writer struct {
	Out io.Writer

	outErr   error  // the first error of Out, after which nothing more is written
	buf      []byte // reused for each call of Out.Write
	follower source.Follower
	examiner postmortem.Examiner
	files    savedFiles
	history  history
}

// Write writes s, after an object for its process if that has changed.
func (w *Writer) Write(s *source.Sample) error {
	if w.outErr != nil {
		return w.outErr
	}
	process, err := w.encodeProcess(s)
	if err != nil {
		return err
	}
	w.buf = append(w.buf[:0], process.line...)
	w.buf, err = snapfile.Append(w.buf, w.sampleObject(s, process.hasResolvers))
	if err != nil {
		return err
	}
	w.history.add(process, len(w.buf)-len(process.line))
	_, w.outErr = w.Out.Write(w.buf)
	return w.outErr
}

// archOf asks the sample's registers, then the sample, then its files. It returns
// zero if none of them knows.
func archOf(s *source.Sample) machine.Arch {
	if arch := s.Thread.Regs.Arch(); arch != 0 {
		return arch
	}
	if s.Arch != 0 {
		return s.Arch
	}
	for m := range s.Thread.Space.All() {
		if m.Module == nil {
			continue
		}
		if info, err := m.Module.Info(); err == nil {
			return info.Arch
		}
	}
	return 0
}

func (w *Writer) sampleObject(s *source.Sample, saveSymbols bool) *snapfile.Object {
	t := &s.Thread
	o := &snapfile.Object{
		Attributes: snapfile.Attributes{
			TID:      s.TID,
			Name:     s.Name,
			Signal:   s.Signal,
			Time:     int64(s.Time),
			Event:    s.Event,
			Weight:   s.Weight,
			PACMask:  t.PACMask,
			Executed: t.Executed,
		},
		Regs:   t.Regs,
		Memory: slices.Clone(s.Ranges),

		Interpreted: s.Interpreted,
		Goroutine:   s.Goroutine,
		InCall:      t.InCall,
	}
	for _, f := range t.Recorded {
		o.Recorded = append(o.Recorded, snapfile.Address{PC: f.PC, Exact: f.Exact})
	}

	var frames []unwind.Frame
	copied, isCopied := t.Memory.(*source.CopiedMemory)
	switch {
	case isCopied && s.Ranges == nil:
		// The caller has made this Sample from the Thread of another.
		o.Memory = slices.Clone(copied.Sample)
	case !isCopied && t.Memory != nil:
		// The memory may be a whole core, so keep only what unwinding reads.
		var pages []machine.Bytes
		frames, pages = w.follower.Follow(*t)
		o.Memory = append(o.Memory, pages...)
	}
	if frames == nil && s.Signal != 0 {
		frames, _ = w.follower.Unwind(t)
	}
	// The reader will lack the memory and the mappings that explain a crash.
	o.Cause = snapfile.Cause{Command: s.Command, WaitsFor: s.WaitsFor}
	o.Cause.Fault, o.Cause.Message = w.examiner.Explain(s, frames)
	if f := o.Cause.Fault; f != nil && *f == (cause.Fault{Signal: s.Signal, PC: f.PC}) {
		o.Cause.Fault = s.Fault // Nothing was learned, and a reader with more files may do better.
	}
	if saveSymbols {
		if frames == nil {
			frames, _ = w.follower.Unwind(t)
		}
		o.Symbols = symbolsToSave(t.Space, frames)
		o.Steps = w.stepsToSave(t, frames)
	}
	processHasStack := isCopied && isSameSlice(copied.Process.At(t.Stack.Addr), t.Stack.Data)
	if !processHasStack {
		o.Memory = append(source.Without(o.Memory, t.Stack), t.Stack)
	}
	o.Memory = source.SortRanges(o.Memory)
	return o
}

func isSameSlice(a, b []byte) bool { return len(a) == len(b) && len(a) > 0 && &a[0] == &b[0] }

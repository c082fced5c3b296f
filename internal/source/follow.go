package source

import (
	"fmt"
	"io"
	"slices"

	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// maxFollowed bounds the memory beyond its stack that is kept for one thread.
const maxFollowed = 128 << 20

var errTooMuchMemory = fmt.Errorf("the stack needs more than the limit of %d MiB of other memory", maxFollowed>>20)

// A Follower unwinds a thread to learn what memory it needs beyond its stack: the
// stack that a signal interrupted, a goroutine's, generated code. The zero
// Follower is ready to use.
type Follower struct {
	unwinder *unwind.Unwinder
	cursor   unwind.Cursor
	frames   []unwind.Frame
	end      unwind.End // of frames
}

// Unwind returns the frames of t, which are valid until the next call.
func (f *Follower) Unwind(t *unwind.Thread) ([]unwind.Frame, unwind.End) {
	if f.unwinder == nil {
		f.unwinder = unwind.New(nil)
	}
	f.frames, f.end = f.unwinder.Append(f.frames[:0], t)
	return f.frames, f.end
}

// Outer returns the far end of the stack of t, which has just been followed, if it
// has passed the limit on frames. Otherwise it returns nil.
func (f *Follower) Outer(t unwind.Thread) *OuterFrames {
	if f.end.Reason != unwind.FrameLimit {
		return nil
	}
	return WalkOuter(t, len(f.frames), unwind.Options{})
}

// Walk returns a Cursor before the first frame of t, which is valid until the next call.
func (f *Follower) Walk(t *unwind.Thread) *unwind.Cursor {
	if f.unwinder == nil {
		f.unwinder = unwind.New(nil)
	}
	f.cursor.Reset(f.unwinder, t)
	return &f.cursor
}

// Follow returns the frames of t, and the pages of t.Memory that finding them
// and their registers reads.
func (f *Follower) Follow(t unwind.Thread) ([]unwind.Frame, []machine.Bytes) {
	recorder := &recordingMemory{mem: t.Memory, pages: map[uint64][]byte{}}
	t.Memory = recorder
	frames, end := f.Unwind(&t)

	// A rule that came from captured code is cached, so that code may not have
	// been read this time. Mapping it anew makes the unwinder forget. This second
	// walk uses a Cursor, which also reads the registers that each frame saved.
	t.Space = remapCode(t.Space, frames)
	f.cursor.Reset(f.unwinder, &t)
	for f.cursor.Next() {
		// Only the reads matter.
	}

	// Whoever reads the result may have a file that is missing here, and get
	// further. If the last frame is outside the copied stack, keep some of its own.
	if len(frames) > 0 && end.Reason != unwind.Complete {
		sp := frames[len(frames)-1].SP
		inCopiedStack := sp-t.Stack.Addr <= uint64(len(t.Stack.Data))
		if !inCopiedStack {
			_, _ = recorder.ReadMemory(make([]byte, OtherStackBytes/2), sp)
		}
	}
	return frames, recorder.pieces
}

// remapCode maps anew each mapping without a file that frames are in. That gives
// it new code IDs, for which no rule is cached.
func remapCode(space *module.Space, frames []unwind.Frame) *module.Space {
	seen := map[uint64]bool{}
	var m module.Mapping
	for _, f := range frames {
		if m.Start <= f.Addr() && f.Addr() < m.End {
			continue
		}
		var found bool
		m, found = space.Find(f.Addr())
		if found && !seen[m.Start] && !HasFile(m) {
			space = space.Map(m)
		}
		seen[m.Start] = true
	}
	return space
}

// A recordingMemory keeps every page that is read through it, and answers from
// what it kept.
type recordingMemory struct {
	mem    machine.Memory
	pages  map[uint64][]byte // nil for a page that cannot be read whole
	pieces []machine.Bytes   // all that was kept
	size   int               // the bytes in pieces
}

func (r *recordingMemory) ReadMemory(p []byte, addr uint64) (n int, err error) {
	for n < len(p) && err == nil {
		var got int
		got, err = r.readInPage(p[n:], addr+uint64(n))
		n += got
	}
	return n, err
}

// readInPage reads no further than the end of the page that addr is in.
func (r *recordingMemory) readInPage(p []byte, addr uint64) (int, error) {
	base := addr &^ (PageSize - 1)
	page, tried := r.pages[base]
	if page == nil && r.size >= maxFollowed {
		return 0, errTooMuchMemory
	}
	if !tried {
		page = make([]byte, PageSize)
		if n, _ := r.mem.ReadMemory(page, base); n < PageSize {
			page = nil
		}
		r.pages[base] = page
		r.keep(base, page)
	}
	if page != nil {
		return copy(p, page[addr-base:]), nil
	}

	// The memory may hold a part of the page, so read just what was asked for.
	p = p[:min(uint64(len(p)), PageSize-(addr-base))]
	n, err := r.mem.ReadMemory(p, addr)
	r.keep(addr, slices.Clone(p[:n]))
	if n < len(p) && err == nil {
		err = io.EOF
	}
	return n, err
}

func (r *recordingMemory) keep(addr uint64, data []byte) {
	if len(data) > 0 {
		r.pieces = append(r.pieces, machine.Bytes{Addr: addr, Data: data})
		r.size += len(data)
	}
}

package capture

import (
	"fmt"
	"io"

	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// maxFollowed bounds the memory beyond its stack that is kept for one thread.
const maxFollowed = 128 << 20

// A follower unwinds a thread to learn what memory it needs beyond its stack: the
// stack that a signal interrupted, a goroutine's, generated code.
type follower struct {
	unwinder *unwind.Unwinder
	cursor   unwind.Cursor
	frames   []unwind.Frame
}

// unwind returns the frames of t, which are valid until the next call.
func (f *follower) unwind(t *unwind.Thread) ([]unwind.Frame, unwind.End) {
	if f.unwinder == nil {
		f.unwinder = unwind.New(nil)
	}
	var end unwind.End
	f.frames, end = f.unwinder.Append(f.frames[:0], t)
	return f.frames, end
}

// follow returns the frames of t, and the pages of t.Memory that finding them
// and their registers reads.
func (f *follower) follow(t unwind.Thread) ([]unwind.Frame, []machine.Bytes) {
	rec := &recorder{mem: t.Memory, pages: map[uint64][]byte{}}
	t.Memory = rec
	frames, end := f.unwind(&t)

	// A rule that came from captured code is cached, so that code may not have
	// been read this time. Mapping it anew makes the unwinder forget.
	t.Space = remapCode(t.Space, frames)
	for f.cursor.Reset(f.unwinder, &t); f.cursor.Next(); {
	}

	// Whoever reads the result may have a file that is missing here, and get further.
	if n := len(frames); n > 0 && end.Reason != unwind.Complete && frames[n-1].SP-t.Stack.Addr > uint64(len(t.Stack.Data)) {
		_, _ = rec.ReadMemory(make([]byte, otherStackBytes/2), frames[n-1].SP)
	}
	return frames, rec.pieces
}

// remapCode gives a new identity to each mapping without a file that frames are in.
func remapCode(space *module.Space, frames []unwind.Frame) *module.Space {
	seen := map[uint64]bool{}
	var m module.Mapping
	for _, f := range frames {
		if m.Start <= f.Addr() && f.Addr() < m.End {
			continue
		}
		var ok bool
		if m, ok = space.Find(f.Addr()); ok && !seen[m.Start] && !hasFile(m) {
			space = space.Map(m)
		}
		seen[m.Start] = true
	}
	return space
}

func hasFile(m module.Mapping) bool {
	if m.Module == nil {
		return false
	}
	_, _, err := bridge.HandleOf(m.Module).CodeIDs()
	return err == nil
}

// A recorder is a Memory that keeps every page that is read through it, and
// answers from what it kept.
type recorder struct {
	mem    machine.Memory
	pages  map[uint64][]byte // nil for a page that cannot be read whole
	pieces []machine.Bytes
	size   int
}

var errFollowed = fmt.Errorf("the stack needs more than the limit of %d MiB of other memory", maxFollowed>>20)

func (r *recorder) ReadMemory(p []byte, addr uint64) (n int, err error) {
	for n < len(p) && err == nil {
		var got int
		got, err = r.readInPage(p[n:], addr+uint64(n))
		n += got
	}
	return n, err
}

func (r *recorder) readInPage(p []byte, addr uint64) (int, error) {
	base := addr &^ (pageSize - 1)
	page, tried := r.pages[base]
	if page == nil && r.size >= maxFollowed {
		return 0, errFollowed
	}
	if !tried {
		page = make([]byte, pageSize)
		if n, _ := r.mem.ReadMemory(page, base); n < pageSize {
			page = nil
		}
		r.pages[base] = page
		r.keep(base, page)
	}
	if page != nil {
		return copy(p, page[addr-base:]), nil
	}
	p = p[:min(uint64(len(p)), pageSize-(addr-base))]
	n, err := r.mem.ReadMemory(p, addr)
	r.keep(addr, append([]byte(nil), p[:n]...))
	if n < len(p) && err == nil {
		err = io.EOF
	}
	return n, err
}

func (r *recorder) keep(addr uint64, data []byte) {
	if len(data) > 0 {
		r.pieces, r.size = append(r.pieces, machine.Bytes{Addr: addr, Data: data}), r.size+len(data)
	}
}

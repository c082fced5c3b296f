// Package unwind recovers call stacks.
//
// Describe a stopped thread in a [Thread], and [Unwinder.Append] gives its
// frames and an [End] that says why there are no more. A [Cursor] gives the same
// frames one at a time, each with its registers.
//
// For each frame the first method that has an answer is used: the mapping's own
// Stepper, a signal trampoline, the Go table, .eh_frame, .debug_frame, SFrame,
// analysis of the instructions, and the frame pointer. The last two guess, so
// the return address they find must lie in executable memory and, where the code
// can be read, follow a call. A wrong frame is worse than a missing one: in
// doubt, the stack ends.
package unwind

import "sync"

// Defaults for Options.
const (
	defaultMaxFrames  = 1<<20 + 1<<10 // 8 MiB of the smallest frames, and some to spare
	defaultCacheBytes = 16 << 20
)

// Options configure an Unwinder.
type Options struct {
	// Methods are those allowed, in no order; nil means all. Registers and
	// Recorded are always allowed.
	Methods []Method
	// MaxFrames ends a longer stack as FrameLimit. Zero allows an overflowed
	// 8 MiB stack.
	MaxFrames int
	// CacheBytes bounds the cache of rules. Zero means 16 MiB.
	CacheBytes int64
}

// An Unwinder is safe for concurrent use and serves any number of processes
// and architectures. Rules are cached by module and offset; those for code
// with no file, by the identity that Space.Map gave its mapping.
// The zero value has the default options.
type Unwinder struct {
	forbidden methodSet
	maxFrames int
	cache     cache
	captured  capturedCode
}

type methodSet uint32

// New returns an Unwinder with an empty cache.
func New(opts *Options) *Unwinder {
	u := new(Unwinder)
	if opts == nil {
		return u
	}
	u.maxFrames, u.cache.maxBytes = opts.MaxFrames, opts.CacheBytes
	if opts.Methods != nil {
		u.forbidden = ^methodSet(0)
		for _, m := range opts.Methods {
			u.forbidden &^= 1 << m
		}
	}
	return u
}

func (u *Unwinder) allows(m Method) bool { return u.forbidden>>m&1 == 0 }

// readsFiles reports whether any method is allowed that gets its rules from a file.
func (u *Unwinder) readsFiles() bool {
	return u.allows(CFI) || u.allows(GoTable) || u.allows(SFrame) || u.allows(Instructions)
}

func (u *Unwinder) frameLimit() int {
	if u.maxFrames <= 0 {
		return defaultMaxFrames
	}
	return u.maxFrames
}

var walkers = sync.Pool{New: func() any { return new(walker) }}

// Append appends t's frames to dst, innermost first: the frames a Cursor
// gives. With room in dst and a warm cache it does not allocate.
func (u *Unwinder) Append(dst []Frame, t *Thread) ([]Frame, End) {
	first, limit := len(dst), u.frameLimit()
	if dst = append(dst, t.Recorded[:min(len(t.Recorded), limit)]...); len(t.Recorded) > limit {
		return dst, End{Reason: FrameLimit}
	}
	if end, ok := t.hasRegisters(); !ok {
		return dst, end
	}
	var s sprinter
	s.start(u, t)
	dst, complete := s.run(dst, limit-(len(dst)-first))
	if complete {
		return dst, End{Reason: Complete}
	}

	// The sprinter has met something that it leaves to the walker. They take
	// turns from here.
	w := walkers.Get().(*walker)
	defer w.release()
	w.reset(u, t)
	for !complete {
		if s.missed && w.prime(s.frame()) {
			before := len(dst)
			if dst, complete = s.run(dst, limit-(len(dst)-first)); len(dst) > before {
				continue
			}
		}
		if count := len(dst) - first; count > w.count {
			w.jump(&s, dst[len(dst)-1], count)
		}
		if !w.arrive() {
			return dst, w.end
		}
		dst = append(dst, w.frame)
		if !w.catchUp() || !w.leave() {
			return dst, w.end
		}
		s.resume(w)
		dst, complete = s.run(dst, limit-w.count)
	}
	return dst, End{Reason: Complete}
}

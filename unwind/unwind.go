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

// Where things are:
//
//	append.go    the loop, which hands a stack between fastpath.go and fullpath.go
//	rule.go      the answer for one address; shortrule.go packs it into a word
//	cursor.go    steps with every register, mostly by packedstep.go and packedrule.go
//	lookup.go    finds a rule in cache.go, or has compile.go ask the methods for it
//	span.go      spares compiling a rule next to an address that has been seen
//	guess.go     checks a return address that was guessed
//	rescue.go    goes on past the end of a stack when asked to, with scan.go
//	switch.go    tells a function that has changed stacks from a corrupt frame
//	fiber.go     knows the root of a makecontext fiber
//	precise.go   steps from a precise sample; popped.go from one at a return
//	fault.go     says why a stack ends when a rule cannot be applied
//	arch.go      all that is particular to an architecture
//
// Each method has a file of its own: custom.go, signal.go, gotable.go, cfi.go,
// sframe.go, instructions.go and framepointer.go.

// Defaults for Options.
const (
	defaultMaxFrames  = 1<<20 + 1<<10 // 8 MiB of the smallest frames, and some to spare
	defaultCacheBytes = 16 << 20
)

// Options configure an Unwinder.
type Options struct {
	// Methods lists the methods that may be used, or is nil to allow them all.
	// Its order does not matter. Registers and Recorded are always allowed.
	Methods []Method
	// MaxFrames ends a longer stack as FrameLimit. Zero or less allows an
	// overflowed 8 MiB stack.
	MaxFrames int
	// CacheBytes bounds the cache of rules. Zero or less means 16 MiB: the
	// cache is always in use and always bounded.
	CacheBytes int64
}

// An Unwinder is safe for concurrent use and serves any number of processes
// and architectures. What it learns about a file serves every process that maps
// the file. What it learns about code with no file lasts until Space.Map maps
// that range anew. The zero value has the default options.
type Unwinder struct {
	forbidden methodSet
	maxFrames int
	cache     cache
	captured  capturedCode
}

// A methodSet has one bit for each Method.
type methodSet uint32

// New returns an Unwinder with an empty cache.
func New(opts *Options) *Unwinder {
	u := new(Unwinder)
	if opts == nil {
		return u
	}
	u.maxFrames = opts.MaxFrames
	u.cache.maxBytes = opts.CacheBytes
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

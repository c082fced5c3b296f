package capture

import (
	"errors"
	"fmt"
	"io"

	"example.com/unspool/internal/source/core/corefile"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

// A coreSource yields the threads of an ELF core.
type coreSource struct {
	in      *input
	core    *corefile.File
	space   *module.Space
	threads []corefile.Thread // those still to come
	stack   []byte
	budget  uint64 // for copying main stacks, of which a real core has one
}

func openCore(in *input) (source, error) {
	core, err := corefile.Read(in.spool())
	if errors.Is(err, corefile.ErrNotCore) {
		return nil, fmt.Errorf("%w, %w", err, ErrFormat)
	} else if err != nil {
		return nil, err
	}
	for _, problem := range core.Problems {
		in.warnf("%w", problem)
	}
	return &coreSource{in: in, core: core, space: coreSpace(in, core), threads: core.Threads, budget: 2 * mainStackBytes}, nil
}

func (c *coreSource) close() error { return nil }

func (c *coreSource) next(s *Sample) error {
	if len(c.threads) == 0 {
		return io.EOF
	}
	t := &c.threads[0]
	c.threads = c.threads[1:]
	*s = Sample{
		Thread: unwind.Thread{Regs: t.Regs, Space: c.space, Stack: c.copyStack(t.Regs.SP()), Memory: c.core, PACMask: t.PACMask},
		Arch:   c.core.Arch, PID: c.core.PID, TID: t.TID, Name: c.core.Name, Signal: t.Signal,
	}
	all := int64(len(c.core.Threads))
	c.in.done.Store(max(c.in.done.Load(), c.in.total/all*(all-int64(len(c.threads)))))
	return nil
}

// copyStack copies from the segment at sp or, if the thread overflowed into a
// guard or a gap, from the one above.
func (c *coreSource) copyStack(sp uint64) machine.Bytes {
	segments := c.core.From(sp)
	for _, s := range segments[:min(len(segments), 2)] {
		if s.Start > sp && s.Start-sp > overflowGap {
			break
		}
		if s.Saved == 0 || s.Flags == 0 {
			continue
		}
		limit := uint64(otherStackBytes)
		if random := c.core.Aux.Random; s.Start <= random && random < s.End {
			limit = max(limit, min(mainStackBytes, c.budget))
		}
		stack := copyStack(c.stack, c.core, sp, s.Start, s.End, limit)
		if c.stack = stack.Data; limit > otherStackBytes {
			c.budget -= min(c.budget, uint64(len(stack.Data)))
		}
		return stack
	}
	return machine.Bytes{}
}

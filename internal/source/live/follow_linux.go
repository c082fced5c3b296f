package live

import (
	"context"
	"io"
	"strings"

	"example.com/unspool/internal/source"
	"example.com/unspool/internal/source/procmaps"
)

// follow gives each sample the process's generated code, and the other memory that
// unwinding it needs. It reports whether any of that is data, which a running
// process changes.
func (c *copier) follow(ctx context.Context, p *process, samples []source.Sample, when followTime) (readData bool, err error) {
	space := p.generated.Over(p.space)
	for i := range samples {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		s := &samples[i]
		s.Thread.Space = space
		watched := &watchedMemory{process: p, hideStack: c.in.Options.StackBytes > 0}
		t := s.Thread
		t.Memory = watched
		if len(t.Stack.Data) > 0 {
			watched.stackStart = p.rowsFrom(t.Stack.Addr)[0].Start
		}
		frames, pages := c.follower.Follow(t)
		if len(pages) > 0 {
			s.Ranges = source.SortRanges(source.Without(pages, t.Stack))
			copied := &source.CopiedMemory{Sample: s.Ranges}
			// After the stop the walk would be wasted: reading a stack makes the copy stale.
			if when == followDuringStop {
				copied.Outer = c.follower.Outer(t)
			}
			s.Thread.Memory = copied
		}
		c.explainCrash(p, s, frames)
		readData = readData || watched.readData
	}
	return readData, nil
}

// A watchedMemory notes whether anything but code and constants is read.
type watchedMemory struct {
	process    *process
	stackStart uint64 // the start of the mapping that the stack was copied from
	hideStack  bool   // the user has limited the copy, so no more of that mapping may be read
	readData   bool
}

func (w *watchedMemory) ReadMemory(p []byte, addr uint64) (int, error) {
	if rows := w.process.rowsFrom(addr); len(rows) > 0 && rows[0].Start <= addr {
		isStack := rows[0].Start == w.stackStart
		if isStack && w.hideStack {
			return 0, io.EOF
		}
		if isStack || isData(rows[0]) {
			w.readData = true
		}
	}
	return w.process.ReadMemory(p, addr)
}

// isData reports whether a mapping may hold a stack. Generated code may be
// writable too, but does not change while a frame is in it.
func isData(row procmaps.Row) bool { return strings.Contains(row.Perms, "w") && !row.Executable() }

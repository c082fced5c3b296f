// Package textsyms reads symbols that are listed as text: a JIT compiler's perf
// map, and the kernel's kallsyms.
package textsyms

import (
	"fmt"
	"io"

	"example.com/unspool/internal/base/textio"
	"example.com/unspool/sourceline"
)

// maxSymbols limits the lines of one list.
const maxSymbols = 1 << 24

// A Symbol names the code at [Start, End).
type Symbol struct {
	Start, End uint64
	Name       string
	Module     string // the kernel module, if any
}

// Location returns the location of addr, which lies in s.
func (s Symbol) Location(addr uint64) sourceline.Location {
	return sourceline.Location{Function: s.Name, Linkage: s.Name, Offset: addr - s.Start}
}

// eachLine gives every line to parse, and reports the first that it refuses. A
// last line may be unfinished because its writer still runs.
func eachLine(r io.Reader, form string, parse func(line []byte) bool) (bad error) {
	for line, err := range textio.Lines(r, textio.MaxLine) {
		switch {
		case err != nil:
			return err
		case line.Number > maxSymbols:
			return fmt.Errorf("more than the limit of %d lines", maxSymbols)
		case !parse(line.Text) && bad == nil && (!line.Unfinished || line.Number == 1):
			bad = fmt.Errorf("line %d: want %s, found %.60q", line.Number, form, line.Text)
		}
	}
	return bad
}

// Package textsyms reads symbols that are listed as text, for code that has no
// ELF file at hand:
//
//	7f3a5c001000 1a0 LambdaForm::invoke    a JIT compiler's perf map: start, size, name
//	ffffffffc0a01000 t ext4_sync [ext4]    the kernel's kallsyms: address, type, name, module
//
// Such lists are often read while they are still being written, so a reader
// returns the lines that it understood along with any error.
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
		}
		parsed := parse(line.Text)
		// If the first line is refused, the file is more likely of another kind.
		stillBeingWritten := line.Unfinished && line.Number > 1
		if !parsed && !stillBeingWritten && bad == nil {
			bad = fmt.Errorf("line %d: want %s, found %.60q", line.Number, form, line.Text)
		}
	}
	return bad
}

package symbol

import (
	"fmt"
	"io"

	"example.com/unspool/internal/tables/textsyms"
	"example.com/unspool/sourceline"
)

// A Table is an immutable list of symbols, for code that has no ELF file. It is
// a module.Resolver. The zero Table is empty.
type Table struct {
	lookup func(addr uint64) (textsyms.Symbol, bool)
}

// ReadPerfMap reads what a JIT compiler writes to /tmp/perf-PID.map: lines of
// "START SIZE NAME", the numbers in hexadecimal. Where two symbols overlap, the
// later one holds. An unfinished last line is no error.
//
// An error names the first line that was not understood. The Table is never
// nil, and holds the other lines.
func ReadPerfMap(r io.Reader) (*Table, error) {
	list, err := textsyms.ReadPerfMap(r)
	if err != nil {
		err = fmt.Errorf("reading perf map: %w", err)
	}
	return &Table{list.Lookup}, err
}

// ReadKallsyms reads the functions of /proc/kallsyms or a System.map. Each
// reaches to the next symbol. Errors are as for [ReadPerfMap]; a list whose
// addresses kptr_restrict has hidden is one too.
func ReadKallsyms(r io.Reader) (*Table, error) {
	list, err := textsyms.ReadKallsyms(r)
	if err != nil {
		err = fmt.Errorf("reading kallsyms: %w", err)
	}
	return &Table{list.Lookup}, err
}

// Resolve appends the symbol that covers addr, if one does.
func (t *Table) Resolve(dst []sourceline.Location, addr uint64) ([]sourceline.Location, error) {
	if t.lookup == nil {
		return dst, nil
	}
	if s, ok := t.lookup(addr); ok {
		dst = append(dst, s.Location(addr))
	}
	return dst, nil
}

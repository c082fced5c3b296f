package pclntab

import (
	"math"
	"sort"

	"example.com/unspool/sourceline"
)

// A Walker visits many addresses of each function in turn. A value table can only be
// read from its start, so a lookup for each of its runs would take quadratic time. A
// Walker keeps the tables of the last function decoded. It is for one goroutine.
type Walker struct {
	table  *Table
	record Record
}

// NewWalker returns a Walker of t.
func (t *Table) NewWalker() *Walker { return &Walker{table: t} }

// moveTo makes w.record the function that holds addr, and reports whether one does.
func (w *Walker) moveTo(addr uint64) bool {
	if w.record.Start <= addr && addr < w.record.End {
		return true
	}
	r, ok := w.table.Lookup(addr)
	if ok {
		w.record = r
		w.record.decoded = new(decodedTables)
	}
	return ok
}

// Resolve is Table.Resolve.
func (w *Walker) Resolve(dst []sourceline.Location, addr uint64) ([]sourceline.Location, error) {
	if !w.moveTo(addr) {
		return dst, nil
	}
	return w.record.resolve(dst, addr)
}

// NextChange returns an address above addr up to which Resolve gives what it does
// for addr, but for the offset, or math.MaxUint64. The answer need not differ there.
// It also reports whether Resolve gives anything. Without withLines, only a change of
// function counts.
func (w *Walker) NextChange(addr uint64, withLines bool) (next uint64, covered bool) {
	t, r := w.table, &w.record
	if !w.moveTo(addr) {
		if i := sort.Search(t.count+1, func(i int) bool { return t.entry(i) > addr }); i <= t.count {
			return max(t.entry(i), addr+1), false
		}
		return math.MaxUint64, false
	}
	if _, ok := r.Depth(addr); !ok {
		return r.End, false
	}
	depths := r.decoded.runsOf(r, r.field(fieldDepths))
	next = min(r.End, depths[len(depths)-1].end)
	tables := []uint32{r.pcData(pcDataInlineIndex), r.field(fieldFiles), r.field(fieldLines)}
	if !withLines {
		tables = tables[:1]
	}
	for _, table := range tables {
		if run, ok := r.decoded.find(r, table, addr); ok {
			next = min(next, run.end)
		}
	}
	return next, true
}

// decodedTables holds the value tables of one function that have been asked about.
type decodedTables []decodedTable

type decodedTable struct {
	offset uint32
	runs   []run
}

// A run is a value that holds up to end.
type run struct {
	value int32
	end   uint64
}

func (d *decodedTables) runsOf(r *Record, offset uint32) []run {
	for _, table := range *d {
		if table.offset == offset {
			return table.runs
		}
	}
	var runs []run
	// In a damaged table an end may wrap round, or lie past the function's.
	for next, end := r.valueRuns(offset), r.Start; end < r.End && next.next(); {
		if next.end > end {
			runs, end = append(runs, run{next.value, next.end}), next.end
		}
	}
	*d = append(*d, decodedTable{offset, runs})
	return runs
}

// find returns the run that covers addr in the value table at offset.
func (d *decodedTables) find(r *Record, offset uint32, addr uint64) (run, bool) {
	runs := d.runsOf(r, offset)
	i := sort.Search(len(runs), func(i int) bool { return runs[i].end > addr })
	if i == len(runs) {
		return run{}, false
	}
	return runs[i], true
}

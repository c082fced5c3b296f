package symbolize

import (
	"cmp"
	"context"
	"io"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/google/pprof/profile"
	"github.com/klauspost/compress/gzip"

	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/source/procmaps"
	"example.com/unspool/symbol"
)

// Profile reads a profile from r, gives its locations their functions, inlined calls
// and lines, and writes it to w as a gzipped profile.proto. It reads that format,
// compressed or not, gperftools' CPU and heap profiles, and jemalloc's.
//
// Samples, and locations that have line numbers already, are left as they are. So is
// a location whose file is not found, which is no error. If the profile is damaged,
// or ctx ends, nothing is written.
func Profile(ctx context.Context, w io.Writer, r io.Reader, opts *Options) error {
	files, err := newFinder(opts)
	if err != nil {
		return err
	}
	defer files.close()
	p, err := readProfile(r)
	if err != nil {
		return err
	}
	queries := listQueries(ctx, files, p)
	answer(ctx, files.symbolizer, queries)
	if err := ctx.Err(); err != nil {
		return err
	}
	functions := functionTable{}
	for i := range queries {
		q := &queries[i]
		files.warn(q.file.name, q.err)
		functions.fill(q.location, q.found)
	}
	relistFunctions(p)
	files.warnOfUnusedExecutable()

	compressed := gzip.NewWriter(w)
	return cmp.Or(p.WriteUncompressed(compressed), compressed.Close())
}

// A query is a location that lacks lines, and what was found for it.
type query struct {
	location *profile.Location
	file     *file
	found    []symbol.Location
	err      error
}

// listQueries returns the queries by mapping and address, so that those about one
// unit of DWARF are neighbours.
func listQueries(ctx context.Context, files *finder, p *profile.Profile) (queries []query) {
	wanting := map[*profile.Mapping][]*profile.Location{}
	hasNumber := func(l profile.Line) bool { return l.Line != 0 }
	for _, l := range p.Location {
		if l.Address != 0 && !slices.ContainsFunc(l.Line, hasNumber) {
			wanting[l.Mapping] = append(wanting[l.Mapping], l)
		}
	}
	add := func(f *file, locations []*profile.Location) {
		if f == nil || !files.usable(ctx, f) {
			return
		}
		slices.SortFunc(locations, func(a, b *profile.Location) int { return cmp.Compare(a.Address, b.Address) })
		for _, l := range locations {
			queries = append(queries, query{location: l, file: f})
		}
	}
	for i, m := range p.Mapping {
		if locations := wanting[m]; len(locations) > 0 {
			add(files.ofMapping(m, i == 0), locations)
		}
	}
	if len(p.Mapping) == 0 {
		add(files.executable, wanting[nil])
	}
	return queries
}

// ofMapping returns the file of a mapping, or nil. By the format's convention, the
// first is the main program's.
func (f *finder) ofMapping(m *profile.Mapping, isFirst bool) *file {
	name := strings.TrimSuffix(m.File, " (deleted)")
	id := parseBuildID(m.BuildID)
	switch {
	case strings.HasPrefix(name, "[kernel"):
		return nil // Its offset is no offset in a file.
	case id != "":
		return f.withBuildID(name, id)
	case isFirst && f.asExecutable(name) != nil:
		return f.executable
	case !procmaps.IsFile(name):
		return nil
	}
	found := f.named(name)
	if found == nil {
		f.warnMissing(name)
	}
	return found
}

// answer looks the queries up. Each processor takes a run of neighbours at a time.
func answer(ctx context.Context, symbolizer *symbol.Symbolizer, queries []query) {
	ordered := interleave(queries)
	runs := make(chan []query, len(ordered))
	for _, run := range ordered {
		runs <- run
	}
	close(runs)
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(runs)) {
		workers.Go(func() {
			for run := range runs {
				for i := 0; i < len(run) && ctx.Err() == nil; i++ {
					run[i].lookUp(symbolizer)
				}
			}
		})
	}
	workers.Wait()
}

// interleave cuts the queries into runs, and takes the files in turn. While one processor
// waits for a file's DWARF to be decompressed, the others then have other files to work on.
func interleave(queries []query) [][]query {
	const runLength = 128
	var rounds [][][]query
	for len(queries) > 0 {
		length := slices.IndexFunc(queries, func(q query) bool { return q.file != queries[0].file })
		if length < 0 {
			length = len(queries)
		}
		round := 0
		for run := range slices.Chunk(queries[:length], runLength) {
			if round == len(rounds) {
				rounds = append(rounds, nil)
			}
			rounds[round] = append(rounds[round], run)
			round++
		}
		queries = queries[length:]
	}
	return slices.Concat(rounds...)
}

// lookUp takes the address as it is: the format has that of a caller point into its call.
func (q *query) lookUp(symbolizer *symbol.Symbolizer) {
	addr, m := q.location.Address, q.location.Mapping
	if m == nil || isPlaceholder(m) {
		q.found, q.err = symbolizer.AppendELF(nil, q.file.module, addr)
	} else {
		q.found, q.err = symbolizer.AppendOffset(nil, q.file.module, addr-m.Start+m.Offset)
	}
}

// isPlaceholder reports whether m is what a profiler writes when it knows no mappings.
// Addresses can then only be taken for the file's own.
func isPlaceholder(m *profile.Mapping) bool {
	return m.Start == 0 && m.Offset == 0 && (m.Limit == 0 || m.Limit == math.MaxUint64)
}

// A functionTable holds one Function for each that has been found.
type functionTable map[functionKey]*profile.Function

type functionKey struct {
	name, linkage, file string
	startLine           int
}

// fill gives l what was found, unless it has as much already.
func (t functionTable) fill(l *profile.Location, found []symbol.Location) {
	hasName := func(line profile.Line) bool { return line.Function != nil && line.Function.Name != "" }
	isNamed := slices.ContainsFunc(l.Line, hasName) && (l.Mapping == nil || l.Mapping.HasFunctions)
	if !isKnown(found) || (isNamed && found[0].File == "") {
		return
	}
	l.Line, l.IsFolded = make([]profile.Line, len(found)), false
	for i := range found {
		l.Line[i] = profile.Line{Function: t.functionOf(&found[i]), Line: int64(found[i].Line), Column: int64(found[i].Column)}
	}
	// These tell pprof not to look for the file again.
	if m := l.Mapping; m != nil {
		m.HasFunctions = m.HasFunctions || found[0].Function != ""
		m.HasFilenames = m.HasFilenames || found[0].File != ""
		m.HasLineNumbers = m.HasLineNumbers || found[0].Line != 0
		m.HasInlineFrames = m.HasLineNumbers
	}
}

func (t functionTable) functionOf(l *symbol.Location) *profile.Function {
	key := functionKey{name: l.Function, linkage: l.Linkage, file: l.File, startLine: l.StartLine}
	f := t[key]
	if f == nil {
		f = &profile.Function{
			Name:       textio.Clean(l.Function),
			SystemName: textio.Clean(cmp.Or(l.Linkage, l.Function)),
			Filename:   textio.Clean(l.File),
			StartLine:  int64(l.StartLine),
		}
		t[key] = f
	}
	return f
}

// relistFunctions makes the profile's functions those that its locations now have.
func relistFunctions(p *profile.Profile) {
	listed := map[*profile.Function]bool{}
	p.Function = nil
	for _, l := range p.Location {
		for _, line := range l.Line {
			if f := line.Function; f != nil && !listed[f] {
				listed[f] = true
				p.Function = append(p.Function, f)
				f.ID = uint64(len(p.Function))
			}
		}
	}
}

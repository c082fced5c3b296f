package output

import (
	"cmp"
	"encoding/binary"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/google/pprof/profile"
	"github.com/klauspost/compress/gzip"

	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/stacks"
	"example.com/unspool/unwind"
)

// PprofOptions are the root package's WriterOptions of the same names.
type PprofOptions struct {
	Counts bool
	Start  time.Time
}

// NewPprof returns a Writer of a gzip-compressed profile.proto.
func NewPprof(w io.Writer, opts PprofOptions) Writer {
	return &pprofWriter{
		w:           w,
		opts:        opts,
		sampleTypes: map[string]int{},
		labelSets:   map[labelKey]*labelSet{},
		samples:     map[string]int{},
		locations:   map[string]*profile.Location{},
		functions:   map[profile.Function]*profile.Function{},
		mappings:    map[mappingKey]*profile.Mapping{},
	}
}

// A pprofWriter builds a profile in which each distinct thing stands once.
type pprofWriter struct {
	w           io.Writer
	opts        PprofOptions
	profile     profile.Profile
	program     *profile.Mapping // the first that looks like a main program
	first, last time.Duration    // the times of the samples

	sampleTypes map[string]int // the index of each event's
	labelSets   map[labelKey]*labelSet
	samples     map[string]int // the index in amounts; see pprofsamples.go
	amounts     []amount
	locations   map[string]*profile.Location // by mapping, address and lines
	functions   map[profile.Function]*profile.Function
	mappings    map[mappingKey]*profile.Mapping
	cache       chainCache[*profile.Location]

	key []byte // reused from one stack to the next
}

type labelKey struct {
	end      unwind.Reason
	thread   string
	pid, tid int
	guessed  int
}

// A labelSet is the labels of a sample. Samples share them, since two maps
// for each would take more memory than all the rest.
type labelSet struct {
	id      uint64
	strings map[string][]string
	numbers map[string][]int64
}

type mappingKey struct {
	start, end, offset uint64
	file, buildID      string
}

func (p *pprofWriter) Write(st *stacks.Stack) error {
	if st.Time > 0 {
		p.first = min(cmp.Or(p.first, st.Time), st.Time)
		p.last = max(p.last, st.Time)
	}
	p.addSample(st)
	return nil
}

// labelsOf leaves out the labels whose value is unknown.
func (p *pprofWriter) labelsOf(st *stacks.Stack) *labelSet {
	key := labelKey{end: st.End.Reason, thread: textio.Clean(st.Name), pid: st.PID, tid: st.TID, guessed: st.GuessedFrames()}
	if labels := p.labelSets[key]; labels != nil {
		return labels
	}
	labels := &labelSet{
		id:      uint64(len(p.labelSets)),
		strings: map[string][]string{"end": {key.end.String()}},
		numbers: map[string][]int64{},
	}
	if key.thread != "" {
		labels.strings["thread"] = []string{key.thread}
	}
	if key.pid != 0 {
		labels.numbers["pid"] = []int64{int64(key.pid)}
	}
	if key.tid != 0 {
		labels.numbers["tid"] = []int64{int64(key.tid)}
	}
	if key.guessed != 0 {
		labels.numbers["guessed_frames"] = []int64{int64(key.guessed)}
	}
	p.labelSets[key] = labels
	return labels
}

// maxEvents bounds the sample types, since every sample has a value for each.
// Events past it share one.
const maxEvents = 256

// sampleTypeOf returns the index of the sample type of the stack's event.
func (p *pprofWriter) sampleTypeOf(st *stacks.Stack) int {
	event := st.Event
	if _, known := p.sampleTypes[event]; !known && len(p.sampleTypes) >= maxEvents {
		event = "other-events"
	}
	if index, known := p.sampleTypes[event]; known {
		return index
	}
	sampleType := &profile.ValueType{Type: textio.Clean(cmp.Or(event, "samples")), Unit: "count"}
	if event == st.Event && isInNanoseconds(st) {
		sampleType.Unit = "nanoseconds"
	}
	p.sampleTypes[event] = len(p.profile.SampleType)
	p.profile.SampleType = append(p.profile.SampleType, sampleType)
	return p.sampleTypes[event]
}

func (p *pprofWriter) locationOf(chain stacks.InlineChain) *profile.Location {
	outermost := chain.Outermost()
	location := &profile.Location{Mapping: p.mappingOf(outermost.Place), Address: pprofAddress(outermost)}
	for _, f := range chain {
		hasSource := f.Function != "" || f.File != ""
		if !hasSource && f.FunctionAddr == 0 {
			continue
		}
		line := profile.Line{Function: p.functionOf(f.Place), Line: int64(f.Line), Column: int64(f.Column)}
		location.Line = append(location.Line, line)
		// A placeholder must not keep pprof from a file that has the real names.
		if hasSource {
			noteSymbolized(location.Mapping, f.Place)
		}
	}

	key := locationKey(location)
	if known := p.locations[key]; known != nil {
		return known
	}
	p.locations[key] = location
	p.profile.Location = append(p.profile.Location, location)
	location.ID = uint64(len(p.profile.Location))
	return location
}

// pprofAddress returns an address within the frame's instruction, which for a
// caller is its call. Processes share a Place, so the address is given in the
// Place's own mapping, wherever this process has the module.
func pprofAddress(f *stacks.Frame) uint64 {
	if f.Kind == stacks.Interpreted {
		return 0 // its PC is the interpreter's
	}
	pc := f.PC
	if f.HasFileOffset && f.Mapped() {
		pc = f.FileOffset - f.MappingOffset + f.MappingStart
	}
	return unwind.Frame{PC: pc, Exact: f.Exact}.Addr()
}

func locationKey(l *profile.Location) string {
	var mappingID uint64
	if l.Mapping != nil {
		mappingID = l.Mapping.ID
	}
	key := binary.AppendUvarint(nil, mappingID)
	key = binary.AppendUvarint(key, l.Address)
	for _, line := range l.Line {
		key = binary.AppendUvarint(key, line.Function.ID)
		key = binary.AppendVarint(key, line.Line)
		key = binary.AppendVarint(key, line.Column)
	}
	return string(key)
}

// noteSymbolized tells pprof what it need not look up in the file of m again.
func noteSymbolized(m *profile.Mapping, place *stacks.Place) {
	if m == nil {
		return
	}
	m.HasFunctions = true
	if place.File != "" {
		m.HasFilenames = true
	}
	if place.Line != 0 {
		m.HasLineNumbers = true
		m.HasInlineFrames = true
	}
}

func (p *pprofWriter) functionOf(place *stacks.Place) *profile.Function {
	name := place.Function
	if name == "" {
		name = placeholderName(place)
	}
	key := profile.Function{
		Name:       textio.Clean(name),
		SystemName: textio.Clean(place.Linkage),
		Filename:   textio.Clean(place.File),
		StartLine:  int64(place.StartLine),
	}
	if known := p.functions[key]; known != nil {
		return known
	}
	function := new(key)
	p.functions[key] = function
	p.profile.Function = append(p.profile.Function, function)
	function.ID = uint64(len(p.profile.Function))
	return function
}

// mappingOf returns nil for a place that is not mapped.
func (p *pprofWriter) mappingOf(place *stacks.Place) *profile.Mapping {
	if !place.Mapped() {
		return nil
	}
	key := mappingKey{
		start:   place.MappingStart,
		end:     place.MappingEnd,
		offset:  place.MappingOffset,
		file:    textio.Clean(place.Module),
		buildID: textio.Clean(string(place.BuildID)),
	}
	if known := p.mappings[key]; known != nil {
		return known
	}
	mapping := &profile.Mapping{Start: key.start, Limit: key.end, Offset: key.offset, File: key.file, BuildID: key.buildID}
	p.mappings[key] = mapping
	p.profile.Mapping = append(p.profile.Mapping, mapping)
	mapping.ID = uint64(len(p.profile.Mapping))
	if p.program == nil && place.HasFileOffset && !isLibrary(place.Module) {
		p.program = mapping
	}
	return mapping
}

// isLibrary judges by the name alone, since the file may be missing.
func isLibrary(module string) bool {
	name := path.Base(module)
	return strings.HasSuffix(name, ".so") || strings.Contains(name, ".so.") || strings.HasPrefix(name, "[")
}

func (p *pprofWriter) Flush() error {
	prof := &p.profile
	if len(prof.SampleType) == 0 {
		p.sampleTypeOf(&stacks.Stack{}) // Even an empty profile must have one.
	}
	p.buildSamples()
	// pprof takes the first mapping for the main program.
	if i := slices.Index(prof.Mapping, p.program); i > 0 {
		prof.Mapping = slices.Concat(prof.Mapping[i:], prof.Mapping[:i])
	}
	prof.PeriodType = prof.SampleType[0]
	prof.DefaultSampleType = prof.SampleType[0].Type
	prof.DurationNanos = int64(p.last - p.first)
	if start := p.opts.Start; !start.IsZero() {
		prof.TimeNanos = start.UnixNano()
		prof.DurationNanos = int64(time.Since(start))
	}

	// Profile.Write would use the standard library's gzip, which is slower.
	compressor := gzip.NewWriter(p.w)
	return cmp.Or(prof.WriteUncompressed(compressor), compressor.Close())
}

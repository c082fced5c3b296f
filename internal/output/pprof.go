package output

import (
	"cmp"
	"encoding/binary"
	"io"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"example.com/unspool/capture"
	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/stacks"
	"example.com/unspool/symbol"
)

// Field numbers of pprof's profile.proto.
const (
	profileSampleType, profileSample, profileMapping     = 1, 2, 3
	profileLocation, profileFunction, profileStringTable = 4, 5, 6
	profileDurationNanos, profileDefaultSampleType       = 10, 14
	profilePeriodType                                    = 11

	valueTypeType, valueTypeUnit               = 1, 2
	sampleLocationID, sampleValue, sampleLabel = 1, 2, 3
	labelKey, labelStr, labelNum               = 1, 2, 3

	fieldID = 1 // of a mapping, a location or a function

	mappingMemoryStart, mappingMemoryLimit, mappingFileOffset = 2, 3, 4
	mappingFilename, mappingBuildID                           = 5, 6
	mappingHasFunctions, mappingHasFilenames                  = 7, 8
	mappingHasLineNumbers, mappingHasInlineFrames             = 9, 10

	locationMappingID, locationAddress, locationLine = 2, 3, 4
	lineFunctionID, lineLine, lineColumn             = 1, 2, 3

	functionName, functionSystemName, functionFilename, functionStartLine = 2, 3, 4, 5
)

// NewPprof returns a Writer of a gzip-compressed profile.proto.
//
// It does not build a profile.Profile of pprof's own package, which takes
// several times the memory for a long recording, and whose initialization
// every run of addr2line would pay for.
func NewPprof(w io.Writer) Writer {
	p := &pprofWriter{w: w, events: map[string]int{}}
	p.strings.add(nil) // string 0 must be empty
	return p
}

// A pprofWriter keeps each distinct message once, already encoded but for its
// ID, which is its index plus 1, and for what is known only at the end.
type pprofWriter struct {
	w                                                io.Writer
	strings, functions, locations, mappings, samples table

	events      map[string]int // the index of each event's sample type
	sampleTypes []sampleType
	values      [][]uint64     // for each sample, by sample type
	mappingHas  []mappingFacts // for each mapping
	first, last time.Duration
	ids, sample message // scratch
}

type sampleType struct{ name, unit uint64 }

// mappingFacts tell pprof what it need not look up in the file again.
type mappingFacts struct {
	functions, files, lines bool
	program                 bool // it looks like a main program, which pprof expects first
}

func (p *pprofWriter) intern(s string) uint64 { return p.strings.add([]byte(textio.Clean(s))) }

func (p *pprofWriter) Write(st *stacks.MachineStack) error {
	s := st.Sample
	if s.Time > 0 {
		p.first, p.last = min(cmp.Or(p.first, s.Time), s.Time), max(p.last, s.Time)
	}
	p.ids = p.ids[:0]
	for _, site := range st.Sites {
		if site.Rendered == nil {
			site.Rendered = [][]byte{binary.AppendUvarint(nil, p.location(site))}
		}
		p.ids = append(p.ids, site.Rendered[0]...)
	}
	p.sample = p.sample[:0].bytes(sampleLocationID, p.ids)
	p.label("end", labelStr, p.intern(st.End.Reason.String()))
	p.label("thread", labelStr, p.intern(s.Name))
	p.label("pid", labelNum, uint64(s.PID))
	p.label("tid", labelNum, uint64(s.TID))

	i, event := p.samples.add(p.sample), p.event(s)
	if i == uint64(len(p.values)) {
		p.values = append(p.values, nil)
	}
	for len(p.values[i]) <= event {
		p.values[i] = append(p.values[i], 0)
	}
	p.values[i][event] += min(weight(st), math.MaxInt64-p.values[i][event])
	return nil
}

// label adds one to the current sample, unless its value is unknown.
func (p *pprofWriter) label(key string, field int, value uint64) {
	if value != 0 {
		var scratch [32]byte
		p.sample = p.sample.bytes(sampleLabel, message(scratch[:0]).number(labelKey, p.intern(key)).number(field, value))
	}
}

// maxEvents bounds the sample types, since every sample has a value for each.
// Events past it share one.
const maxEvents = 256

func (p *pprofWriter) event(s *capture.Sample) int {
	name := s.Event
	if _, ok := p.events[name]; !ok && len(p.events) >= maxEvents {
		name = "other-events"
	}
	index, ok := p.events[name]
	if !ok {
		unit := "count"
		if s.Weight != 0 && (strings.HasPrefix(name, "cpu-clock") || strings.HasPrefix(name, "task-clock")) {
			unit = "nanoseconds"
		}
		index, p.events[name] = len(p.sampleTypes), len(p.sampleTypes)
		p.sampleTypes = append(p.sampleTypes, sampleType{p.intern(cmp.Or(name, "samples")), p.intern(unit)})
	}
	return index
}

func (p *pprofWriter) location(site *stacks.Site) (id uint64) {
	mapping := p.mapping(site)
	m := message(nil).number(locationMappingID, mapping).number(locationAddress, site.Addr)
	for _, l := range site.Locations {
		if l.Function == "" && l.File == "" {
			continue
		}
		m = m.bytes(locationLine, message(nil).number(lineFunctionID, p.function(site, &l)).
			number(lineLine, uint64(l.Line)).number(lineColumn, uint64(l.Column)))
		if mapping != 0 {
			has := &p.mappingHas[mapping-1]
			has.functions, has.files, has.lines = true, has.files || l.File != "", has.lines || l.Line != 0
		}
	}
	return p.locations.add(m) + 1
}

func (p *pprofWriter) function(site *stacks.Site, l *symbol.Location) (id uint64) {
	name := l.Function
	if name == "" {
		name = placeName(site)
	}
	return p.functions.add(message(nil).number(functionName, p.intern(name)).number(functionSystemName, p.intern(l.Linkage)).
		number(functionFilename, p.intern(l.File)).number(functionStartLine, uint64(l.StartLine))) + 1
}

func (p *pprofWriter) mapping(site *stacks.Site) (id uint64) {
	if !site.Mapped() {
		return 0
	}
	m := message(nil).number(mappingMemoryStart, site.Mapping.Start).number(mappingMemoryLimit, site.Mapping.End).
		number(mappingFileOffset, site.Mapping.Offset).number(mappingFilename, p.intern(moduleName(site)))
	if site.Module != nil {
		m = m.number(mappingBuildID, p.intern(string(site.Module.Info.BuildID)))
	}
	i := p.mappings.add(m)
	if i == uint64(len(p.mappingHas)) {
		name := path.Base(moduleName(site))
		library := strings.HasSuffix(name, ".so") || strings.Contains(name, ".so.") || name[0] == '['
		p.mappingHas = append(p.mappingHas, mappingFacts{program: site.Module != nil && !library})
	}
	return i + 1
}

func (p *pprofWriter) Flush() error {
	if len(p.sampleTypes) == 0 {
		p.event(&capture.Sample{})
	}
	compressor := gzip.NewWriter(p.w)
	out := &buffer{w: compressor}
	emit := func(field int, m message) {
		out.b = message(out.b).bytes(field, m)
		out.spill()
	}
	for i, t := range p.sampleTypes {
		m := message(nil).number(valueTypeType, t.name).number(valueTypeUnit, t.unit)
		if emit(profileSampleType, m); i == 0 {
			emit(profilePeriodType, m)
		}
	}
	p.emitSamples(emit)
	p.emitMappings(emit)
	for i, item := range p.locations.items {
		emit(profileLocation, message(item).number(fieldID, uint64(i+1)))
	}
	for i, item := range p.functions.items {
		emit(profileFunction, message(item).number(fieldID, uint64(i+1)))
	}
	for _, item := range p.strings.items {
		emit(profileStringTable, message(item))
	}
	out.b = message(out.b).number(profileDurationNanos, uint64(p.last-p.first)).number(profileDefaultSampleType, p.sampleTypes[0].name)
	return cmp.Or(out.Flush(), compressor.Close())
}

func (p *pprofWriter) emitSamples(emit func(int, message)) {
	var values []byte
	for i, item := range p.samples.items {
		values = values[:0]
		for _, v := range p.values[i] {
			values = binary.AppendUvarint(values, v)
		}
		values = append(values, make([]byte, len(p.sampleTypes)-len(p.values[i]))...) // zeros
		p.sample = append(p.sample[:0], item...).bytes(sampleValue, values)
		emit(profileSample, p.sample)
	}
}

func (p *pprofWriter) emitMappings(emit func(int, message)) {
	first := max(0, slices.IndexFunc(p.mappingHas, func(m mappingFacts) bool { return m.program }))
	for n := range p.mappings.items {
		i := (first + n) % len(p.mappings.items)
		has := p.mappingHas[i]
		emit(profileMapping, message(p.mappings.items[i]).number(fieldID, uint64(i+1)).
			flag(mappingHasFunctions, has.functions).flag(mappingHasFilenames, has.files).
			flag(mappingHasLineNumbers, has.lines).flag(mappingHasInlineFrames, has.lines))
	}
}

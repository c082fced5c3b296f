package report

import (
	"encoding/binary"
	"io"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/google/pprof/profile"

	"example.com/unspool/capture"
	"example.com/unspool/internal/text"
	"example.com/unspool/internal/walk"
	"example.com/unspool/symbol"
)

// NewPprof returns a Writer of a gzip-compressed profile.proto.
func NewPprof(w io.Writer) Writer {
	return &pprofWriter{
		w:         w,
		events:    map[string]int{},
		samples:   map[string]*profile.Sample{},
		mappings:  map[mappingKey]*profile.Mapping{},
		functions: map[functionKey]*profile.Function{},
		locations: map[locationKey]*profile.Location{},
	}
}

type pprofWriter struct {
	w           io.Writer
	p           profile.Profile
	events      map[string]int // the index of each event's sample type
	samples     map[string]*profile.Sample
	mappings    map[mappingKey]*profile.Mapping
	functions   map[functionKey]*profile.Function
	locations   map[locationKey]*profile.Location
	first, last time.Duration
	key         []byte
}

type mappingKey struct {
	start, end, offset uint64
	file, buildID      string
}

type functionKey struct {
	name, linkage, file string
	startLine           int
}

// A locationKey holds the innermost location because generated code reuses
// addresses.
type locationKey struct {
	mapping   *profile.Mapping
	addr      uint64
	innermost symbol.Location
}

func (w *pprofWriter) Write(st *walk.Stack) error {
	s := st.Sample
	if s.Time > 0 {
		if w.first == 0 {
			w.first = s.Time
		}
		w.first, w.last = min(w.first, s.Time), max(w.last, s.Time)
	}
	sample, event := w.sample(st), w.event(s)
	for len(sample.Value) <= event {
		sample.Value = append(sample.Value, 0)
	}
	sample.Value[event] += int64(min(weight(st), uint64(math.MaxInt64-sample.Value[event])))
	return nil
}

// sample returns the one Sample that has st's frames and labels.
func (w *pprofWriter) sample(st *walk.Stack) *profile.Sample {
	s := st.Sample
	key := w.key[:0]
	for _, site := range st.Sites {
		if site.Rendered == nil {
			site.Rendered = [][]byte{binary.BigEndian.AppendUint32(nil, uint32(w.location(site).ID))}
		}
		key = append(key, site.Rendered[0]...)
	}
	key = binary.BigEndian.AppendUint32(key, 0) // no location has this ID
	key = binary.AppendVarint(binary.AppendVarint(key, int64(s.PID)), int64(s.TID))
	key = append(append(key, byte(st.End.Reason)), s.Name...)
	w.key = key
	if sample := w.samples[string(key)]; sample != nil {
		return sample
	}

	sample := &profile.Sample{
		Location: make([]*profile.Location, len(st.Sites)),
		Label:    map[string][]string{"end": {st.End.Reason.String()}},
		NumLabel: map[string][]int64{},
	}
	for i := range sample.Location {
		sample.Location[i] = w.p.Location[binary.BigEndian.Uint32(key[i*idSize:])-1]
	}
	if s.Name != "" {
		sample.Label["thread"] = []string{text.Clean(s.Name)}
	}
	if s.PID != 0 {
		sample.NumLabel["pid"] = []int64{int64(s.PID)}
	}
	if s.TID != 0 {
		sample.NumLabel["tid"] = []int64{int64(s.TID)}
	}
	w.samples[string(key)] = sample
	w.p.Sample = append(w.p.Sample, sample)
	return sample
}

// maxEvents bounds the sample types, since every sample has a value for each.
// Events past it share one.
const maxEvents = 256

func (w *pprofWriter) event(s *capture.Sample) int {
	name := s.Event
	if _, ok := w.events[name]; !ok && len(w.events) >= maxEvents {
		name = "other-events"
	}
	index, ok := w.events[name]
	if !ok {
		index = len(w.p.SampleType)
		w.events[name] = index
		w.p.SampleType = append(w.p.SampleType, sampleType(name, s.Weight != 0))
	}
	return index
}

func sampleType(event string, weighted bool) *profile.ValueType {
	switch {
	case event == "":
		return &profile.ValueType{Type: "samples", Unit: "count"}
	case weighted && (strings.HasPrefix(event, "cpu-clock") || strings.HasPrefix(event, "task-clock")):
		return &profile.ValueType{Type: text.Clean(event), Unit: "nanoseconds"}
	}
	return &profile.ValueType{Type: text.Clean(event), Unit: "count"}
}

func (w *pprofWriter) location(site *walk.Site) *profile.Location {
	key := locationKey{w.mapping(site), site.Addr, site.Locations[0]}
	if loc := w.locations[key]; loc != nil {
		return loc
	}
	loc := &profile.Location{ID: uint64(len(w.p.Location) + 1), Mapping: key.mapping, Address: site.Addr}
	for _, l := range site.Locations {
		if l.Function == "" && l.File == "" {
			continue
		}
		loc.Line = append(loc.Line, profile.Line{Function: w.function(site, &l), Line: int64(l.Line), Column: int64(l.Column)})
		if m := loc.Mapping; m != nil {
			// These also tell pprof not to look for the file and name it again.
			m.HasFunctions = true
			m.HasFilenames = m.HasFilenames || l.File != ""
			m.HasLineNumbers = m.HasLineNumbers || l.Line != 0
			m.HasInlineFrames = m.HasLineNumbers
		}
	}
	w.locations[key] = loc
	w.p.Location = append(w.p.Location, loc)
	return loc
}

func (w *pprofWriter) function(site *walk.Site, l *symbol.Location) *profile.Function {
	key := functionKey{l.Function, l.Linkage, l.File, l.StartLine}
	if key.name == "" {
		key.name = placeName(site)
	}
	fn := w.functions[key]
	if fn == nil {
		fn = &profile.Function{
			ID:         uint64(len(w.p.Function) + 1),
			Name:       text.Clean(key.name),
			SystemName: text.Clean(key.linkage),
			Filename:   text.Clean(key.file),
			StartLine:  int64(key.startLine),
		}
		w.functions[key] = fn
		w.p.Function = append(w.p.Function, fn)
	}
	return fn
}

func (w *pprofWriter) mapping(site *walk.Site) *profile.Mapping {
	if !site.Mapped() {
		return nil
	}
	key := mappingKey{start: site.Mapping.Start, end: site.Mapping.End, offset: site.Mapping.Offset, file: moduleName(site)}
	if site.Module != nil {
		key.buildID = string(site.Module.Info.BuildID)
	}
	m := w.mappings[key]
	if m == nil {
		m = &profile.Mapping{Start: key.start, Limit: key.end, Offset: key.offset, File: text.Clean(key.file), BuildID: text.Clean(key.buildID)}
		w.mappings[key] = m
		w.p.Mapping = append(w.p.Mapping, m)
	}
	return m
}

// isProgram guesses whether m is a main program, which pprof expects first.
func isProgram(m *profile.Mapping) bool {
	name := path.Base(m.File)
	return m.BuildID+m.File != "" && name[0] != '[' && !strings.HasPrefix(m.File, "//") &&
		!strings.HasSuffix(name, ".so") && !strings.Contains(name, ".so.") && !strings.HasSuffix(name, ".map")
}

func (w *pprofWriter) Flush() error {
	p := &w.p
	if len(p.SampleType) == 0 {
		p.SampleType = append(p.SampleType, sampleType("", false))
	}
	p.DefaultSampleType = p.SampleType[0].Type
	p.PeriodType = p.SampleType[0]
	p.DurationNanos = int64(w.last - w.first)
	for _, s := range p.Sample {
		s.Value = append(s.Value, make([]int64, len(p.SampleType)-len(s.Value))...)
	}
	if i := slices.IndexFunc(p.Mapping, isProgram); i > 0 {
		p.Mapping[0], p.Mapping[i] = p.Mapping[i], p.Mapping[0]
	}
	for i, m := range p.Mapping {
		m.ID = uint64(i + 1)
	}
	return p.Write(w.w)
}

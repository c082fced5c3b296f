package output

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/google/pprof/profile"
	"pgregory.net/rapid"

	"example.com/unspool/capture"
	"example.com/unspool/internal/elf/funcstart"
	"example.com/unspool/internal/stacks"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// A program gives the locations of each 16 bytes of code.
type program map[uint64][]symbol.Location

func (p program) Resolve(dst []symbol.Location, addr uint64) ([]symbol.Location, error) {
	for _, l := range p[addr&^15] {
		l.Offset = addr & 15
		dst = append(dst, l)
	}
	return dst, nil
}

// Addresses in demo.
const (
	inMain   = 0x1008
	inHandle = 0x1018
	inLeft   = 0x1028
	inRight  = 0x1038
	inGap    = 0x1f08
)

var demo = program{
	0x1000: {{Function: "main", Linkage: "main", File: "/src/a.cc", Line: 20, StartLine: 18}},
	0x1010: {
		{Function: "check", File: "/src/a.h", Line: 5, Column: 3, StartLine: 4, Inlined: true},
		{Function: "handle(int)", Linkage: "_Z6handlei", File: "/src/a.cc", Line: 9, StartLine: 8},
	},
	0x1020: {{Function: "left"}},
	0x1030: {{Function: "right"}},
}

// sample returns s stopped at pcs[0] and called from the rest.
func (p program) sample(s capture.Sample, pcs ...uint64) *capture.Sample {
	s.Thread.Space = (*module.Space)(nil).Map(module.Mapping{Start: 0x1000, End: 0x2000, Name: "[demo]", Resolver: p})
	for i, pc := range pcs {
		s.Thread.Recorded = append(s.Thread.Recorded, unwind.Frame{PC: pc, Method: unwind.Recorded, Exact: i == 0})
	}
	return &s
}

func plainPprof(w io.Writer) Writer { return NewPprof(w, PprofOptions{}) }

func plainText(w io.Writer) Writer { return NewText(w, false) }

// newTracer returns a function that names samples, whose stacks share their places.
func newTracer() func(*capture.Sample) *stacks.Stack {
	tracer := stacks.NewTracer(stacks.Options{Unwinder: unwind.New(nil), Symbolizer: symbol.New(nil), FunctionAddr: funcstart.Find})
	return func(s *capture.Sample) *stacks.Stack {
		st := new(stacks.Stack)
		tracer.Trace(context.Background(), st, s)
		return st
	}
}

func render(t rapid.TB, format func(io.Writer) Writer, samples ...*capture.Sample) string {
	t.Helper()
	var out strings.Builder
	w, trace := format(&out), newTracer()
	for _, s := range samples {
		if err := w.Write(trace(s)); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestText(t *testing.T) {
	got := render(t, plainText,
		demo.sample(capture.Sample{PID: 7, TID: 8, Name: "app", Signal: 11}, inHandle, inLeft, inGap, 0x9000, inMain),
		demo.sample(capture.Sample{PID: 7, TID: 7, Event: "cycles", Time: 1500 * time.Millisecond, Weight: 3}, inMain))
	ending := "Stack ends (recorded-only): " + unwind.End{Reason: unwind.RecordedOnly}.String()
	want := `Thread 8 "app" of process 7, signal SIGSEGV
#0  0x0000000000001018 in check at /src/a.h:5 [inlined]
#1  0x0000000000001018 in handle(int) at /src/a.cc:9
#2  0x0000000000001028 in left+0x8 ([demo])
#3  0x0000000000001f08 in ?? ([demo])
#4  0x0000000000009000 in ??
#5  0x0000000000001008 in main at /src/a.cc:20
` + ending + `

Thread 7, cycles, at 1.500000 s, weight 3
#0  0x0000000000001008 in main at /src/a.cc:20
` + ending + "\n"
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTextFoldsRecursion(t *testing.T) {
	var irregular []uint64
	for i := range 1000 {
		irregular = append(irregular, []uint64{inLeft, inRight}[i*i/7%2])
	}
	for _, c := range []struct {
		name      string
		recursion []uint64
		want      string
	}{
		{"direct", slices.Repeat([]uint64{inLeft}, 100_000), "... #1 to #99999: #0 repeats 99,999 more times\n#100000 "},
		{"mutual", slices.Repeat([]uint64{inLeft, inRight}, 50), "... #2 to #99: #0 to #1 repeat 49 more times\n#100 "},
		{"twice in a cycle", slices.Repeat([]uint64{inLeft, inRight, inLeft, inGap}, 50), "... #4 to #199: #0 to #3 repeat 49 more times\n#200 "},
		{"inlined", slices.Repeat([]uint64{inHandle}, 50), "... #2 to #99: #0 to #1 repeat 49 more times\n#100 "},
		{"irregular", irregular, "more frames of recursion among the calls above\n#990 "},
		{"shallow", slices.Repeat([]uint64{inLeft}, 10), "#9  0x0000000000001028 in left"},
	} {
		got := render(t, plainText, demo.sample(capture.Sample{}, append(c.recursion, inMain)...))
		if !strings.Contains(got, c.want) || !strings.Contains(got, "in main at") || strings.Count(got, "\n") > 40 {
			t.Errorf("%s: want %q, then main, in a few lines; got\n%.3000s", c.name, c.want, got)
		}
	}
}

// Folding hides only what can be told from the frames that are shown.
func TestFoldsHideOnlyRepeats(t *testing.T) {
	var finder recursionFinder
	testenv.SeedRapid(t)
	rapid.Check(t, func(t *rapid.T) {
		var frames []uint64
		for _, cycle := range rapid.SliceOfN(rapid.SliceOfN(rapid.Uint64Range(1, 12), 1, 5), 1, 6).Draw(t, "cycles") {
			frames = append(frames, slices.Repeat(cycle, rapid.IntRange(1, 90).Draw(t, "times"))...)
		}
		shown, next := map[uint64]bool{}, 0
		for _, r := range finder.find(frames) {
			if r.start < next || r.end <= r.start || r.period != 0 && (r.end-r.start)%r.period != 0 {
				t.Fatalf("fold %+v after frame %d", r, next)
			}
			for _, f := range frames[next:r.start] {
				shown[f] = true
			}
			for i := r.start; i < r.end; i++ {
				if !shown[frames[i]] || frames[i] != frames[i-r.period] {
					t.Fatalf("fold %+v hides frame %d", r, i)
				}
			}
			next = r.end
		}
	})
}

func TestJSON(t *testing.T) {
	s := demo.sample(capture.Sample{PID: 7, TID: 8, Name: "app", Signal: 6, Time: 5, Event: "cycles", Weight: 1 << 63}, inHandle, inLeft, 0x9000)
	s.Thread.Recorded[1].SP = 0x7ff0
	detail, _ := json.Marshal(unwind.End{Reason: unwind.RecordedOnly}.String())
	end := `"end":"recorded-only","end_detail":` + string(detail)
	want := `{"pid":7,"tid":8,"name":"app","signal":6,"time":5,"event":"cycles","weight":9223372036854775808,` + end + `,"frames":[` +
		`{"pc":"0x1018","method":"recorded","exact":true,"module":"[demo]","function":"check","file":"/src/a.h","line":5,"column":3,"start_line":4,"inlined":true},` +
		`{"pc":"0x1018","method":"recorded","exact":true,"module":"[demo]","function":"handle(int)","linkage":"_Z6handlei","offset":8,"file":"/src/a.cc","line":9,"start_line":8},` +
		`{"pc":"0x1028","sp":"0x7ff0","method":"recorded","module":"[demo]","function":"left","offset":8},` +
		`{"pc":"0x9000","method":"recorded"}]}` + "\n" +
		`{` + end + `,"frames":[{"pc":"0x9000","method":"recorded","exact":true}]}` + "\n"
	if diff := cmp.Diff(want, render(t, NewJSON, s, demo.sample(capture.Sample{}, 0x9000))); diff != "" {
		t.Error(diff)
	}
}

func TestFolded(t *testing.T) {
	for _, c := range []struct {
		name    string
		samples []*capture.Sample
		want    string
	}{
		{"samples count one each, and call sites of a function merge", []*capture.Sample{
			demo.sample(capture.Sample{}, inLeft, inMain),
			demo.sample(capture.Sample{}, inHandle, inMain),
			demo.sample(capture.Sample{}, inLeft+1, inMain+1),
			demo.sample(capture.Sample{}, inGap, 0x9000),
		}, "[unknown];[demo] 1\nmain;handle(int);check 1\nmain;left 2\n"},
		{"weights add up under the thread's name", []*capture.Sample{
			demo.sample(capture.Sample{Name: "Worker 1", Event: "cycles", Weight: 100}, inMain),
			demo.sample(capture.Sample{Name: "Worker 1", Event: "cycles", Weight: 23}, inMain),
		}, "Worker_1;main 123\n"},
		{"events stay apart", []*capture.Sample{
			demo.sample(capture.Sample{Event: "faults", Weight: 2}, inMain),
			demo.sample(capture.Sample{Event: "cycles", Weight: 100}, inMain),
		}, "cycles;main 100\nfaults;main 2\n"},
		{"a sample without frames still counts", []*capture.Sample{demo.sample(capture.Sample{})}, "[unknown] 1\n"},
		{"no samples", nil, ""},
	} {
		if got := render(t, NewFolded, c.samples...); got != c.want {
			t.Errorf("%s: got\n%swant\n%s", c.name, got, c.want)
		}
	}
}

func parsePprof(t rapid.TB, samples ...*capture.Sample) *profile.Profile {
	t.Helper()
	p, err := profile.Parse(strings.NewReader(render(t, plainPprof, samples...)))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestPprof(t *testing.T) {
	clock := capture.Sample{PID: 7, TID: 8, Name: "app", Event: "cpu-clock", Weight: 1000, Time: time.Second}
	faults := capture.Sample{PID: 7, TID: 8, Name: "app", Event: "page-faults", Weight: 2, Time: 3 * time.Second}
	p := parsePprof(t, demo.sample(clock, inLeft), demo.sample(clock, inHandle, inMain), demo.sample(faults, inHandle, inMain), demo.sample(clock, inHandle, inMain))
	got := []string{time.Duration(p.DurationNanos).String()}
	for _, st := range p.SampleType {
		got = append(got, st.Type+"/"+st.Unit)
	}
	for _, s := range p.Sample {
		got = append(got, fmt.Sprint(s.Value, s.Label, s.NumLabel))
		for _, loc := range s.Location {
			for _, l := range loc.Line {
				f := l.Function
				got = append(got, fmt.Sprintf("%#x %s %s/%s %s:%d from %d", loc.Address, loc.Mapping.File, f.Name, f.SystemName, f.Filename, l.Line, f.StartLine))
			}
		}
	}
	const labels = " map[end:[recorded-only] thread:[app]] map[pid:[7] tid:[8]]"
	want := []string{
		"2s", "cpu-clock/nanoseconds", "page-faults/count",
		"[1000 0]" + labels,
		"0x1028 [demo] left/ :0 from 0",
		"[2000 2]" + labels,
		"0x1018 [demo] check/ /src/a.h:5 from 4",
		"0x1018 [demo] handle(int)/_Z6handlei /src/a.cc:9 from 8",
		"0x1007 [demo] main/main /src/a.cc:20 from 18",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if p := parsePprof(t); len(p.Sample) != 0 || len(p.SampleType) != 1 {
		t.Errorf("an empty profile is\n%v", p)
	}
}

// Generated code may be replaced by other code at the same address.
func TestReusedAddressGetsItsNewName(t *testing.T) {
	code := program{0x1000: {{Function: "old"}}}
	s := code.sample(capture.Sample{}, inMain)
	var out strings.Builder
	w, trace := NewFolded(&out), newTracer()
	first := w.Write(trace(s))
	code[0x1000] = []symbol.Location{{Function: "new"}}
	if err := errors.Join(first, w.Write(trace(s)), w.Flush()); err != nil || out.String() != "new 1\nold 1\n" {
		t.Errorf("got %q, %v", &out, err)
	}
}

// A caller may remove frames from a stack, and so share a place among chains.
func TestEditedStackIsNotTakenForTheWholeOne(t *testing.T) {
	whole := newTracer()(demo.sample(capture.Sample{}, inHandle, inMain))
	inlined, holder, main := whole.Frames[0], whole.Frames[1], whole.Frames[2]
	var out strings.Builder
	w := NewFolded(&out)
	for _, frames := range [][]stacks.Frame{{inlined, holder, main}, {inlined, main}, {inlined}} {
		if err := w.Write(&stacks.Stack{Frames: frames}); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Flush(); err != nil || out.String() != "check 1\nmain;check 1\nmain;handle(int);check 1\n" {
		t.Errorf("got %q, %v", &out, err)
	}
}

func TestCacheIsBounded(t *testing.T) {
	const nameSize = 64 << 10
	name := strings.Repeat("x", nameSize)
	var cache chainCache[int]
	for i := range 4 * maxCacheBytes / nameSize {
		got := cache.get(stacks.InlineChain{{Place: &stacks.Place{Function: name}}}, func(stacks.InlineChain) int { return i })
		if got != i || len(cache.byInnermost) > maxCacheBytes/nameSize {
			t.Fatalf("place %d is rendered as %d, and %d are kept", i, got, len(cache.byInnermost))
		}
	}
}

func isPlain(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool {
		return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
	})
}

func TestNamesAreText(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"a", " ", "12", ";", "\n", "\r", "\t", "\x00", "\x1b[2J", "\x7f", "\x9b", "\u009b", "\u202e", "\u2028", "\xff", "\xe2\x82", `"`, `\`, "é", "😀",
	})
	// How flamegraph.pl takes a count off a line, which it does up to twice.
	counted := regexp.MustCompile(`^(.*)\s+?(\d+(?:\.\d*)?)$`)
	testenv.SeedRapid(t)
	rapid.Check(t, func(t *rapid.T) {
		name := "x" + strings.Join(rapid.SliceOfN(pieces, 1, 6).Draw(t, "name"), "")
		s := program{0x1000: {{Function: name, Linkage: "_" + name, File: name, Line: 1}}}.sample(capture.Sample{Name: name, Event: name}, inMain)
		s.Thread.Space = s.Thread.Space.Map(module.Mapping{Start: 0x2000, End: 0x3000, Name: "[" + name})
		s.Thread.Recorded = append(s.Thread.Recorded, unwind.Frame{PC: 0x2008, Method: unwind.Recorded})
		lines := func(format func(io.Writer) Writer, want int) []string {
			got := strings.Split(strings.TrimSuffix(render(t, format, s), "\n"), "\n")
			if len(got) != want || !isPlain(strings.Join(got, "")) {
				t.Fatalf("want %d lines of plain text, got %q", want, got)
			}
			return got
		}

		lines(plainText, 4)

		var decoded struct {
			Name   string
			Frames []struct{ Function string }
		}
		err := json.Unmarshal([]byte(lines(NewJSON, 1)[0]), &decoded)
		if want := string([]rune(name)); err != nil || decoded.Name != want || decoded.Frames[0].Function != want {
			t.Fatalf("JSON reads back as %q, %v", decoded, err)
		}

		m := counted.FindStringSubmatch(lines(NewFolded, 1)[0])
		if m == nil || m[2] != "1" || strings.Count(m[1], ";") != 2 || counted.MatchString(m[1]) {
			t.Fatalf("the folded line reads as %q", m)
		}

		if dump := parsePprof(t, s).String(); !isPlain(strings.ReplaceAll(dump, "\n", "")) {
			t.Fatalf("the profile holds %q", dump)
		}
	})
}

type fullDisk struct{}

var errFull = errors.New("full")

func (fullDisk) Write([]byte) (int, error) { return 0, errFull }

func TestWriteErrorsAreReported(t *testing.T) {
	for i, format := range []func(io.Writer) Writer{plainText, NewJSON, NewFolded, plainPprof, NewTop, newFlameGraph} {
		w := format(fullDisk{})
		if err := errors.Join(w.Write(newTracer()(demo.sample(capture.Sample{}, inMain))), w.Flush()); !errors.Is(err, errFull) {
			t.Errorf("format %d: got %v", i, err)
		}
	}
}

func TestColourAddsOnlyEscapes(t *testing.T) {
	s := demo.sample(capture.Sample{Signal: 11}, inHandle, inMain)
	coloured := []byte(render(t, func(w io.Writer) Writer { return NewText(w, true) }, s))
	stripped := regexp.MustCompile("\x1b\\[[0-9]*m").ReplaceAll(coloured, nil)
	if bytes.Equal(coloured, stripped) || string(stripped) != render(t, plainText, s) {
		t.Errorf("got %q", coloured)
	}
}

func TestSummary(t *testing.T) {
	for want, ends := range map[string]map[unwind.Reason]int{
		"no stacks":              {},
		"1 stack: 100% complete": {unwind.Complete: 1},
		"100,001 stacks: 99.9% complete, 0.1% no-rule": {unwind.Complete: 100_000, unwind.NoRule: 1},
		"10 stacks: 0% complete, 40.0% no-rule, 20.0% truncated, 10.0% zero-link, 10.0% unmapped, 20.0% other": {
			unwind.NoRule: 4, unwind.Truncated: 2, unwind.ZeroLink: 1, unwind.Unmapped: 1, unwind.BadRule: 1, unwind.FrameLimit: 1,
		},
	} {
		if got := Summary(ends); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

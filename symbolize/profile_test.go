package symbolize

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/pprof/profile"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

func symbolizeProfile(t *testing.T, data []byte, opts Options) *profile.Profile {
	t.Helper()
	content, isProfile, err := Detect(bytes.NewReader(data))
	if err != nil || !isProfile {
		t.Fatalf("it is not taken for a profile: %v", err)
	}
	var out bytes.Buffer
	must(t, Profile(t.Context(), &out, content, &opts))
	p, err := profile.Parse(&out)
	must(t, err)
	return p
}

func encode(t testing.TB, p *profile.Profile) []byte {
	var b bytes.Buffer
	must(t, p.Write(&b))
	return b.Bytes()
}

// profileOf has a sample at each of the ELF addresses, with the code mapped somewhere else.
func (s subject) profileOf(addrs ...uint64) *profile.Profile {
	const start = 0x70000000
	m := &profile.Mapping{ID: 1, Start: start, Limit: start + s.code.Memsz, Offset: s.code.Off, File: s.path, BuildID: string(s.buildID)}
	p := &profile.Profile{
		SampleType: []*profile.ValueType{{Type: "samples", Unit: "count"}},
		PeriodType: &profile.ValueType{Type: "cpu", Unit: "nanoseconds"},
		Mapping:    []*profile.Mapping{m},
	}
	for i, addr := range addrs {
		l := &profile.Location{ID: uint64(i + 1), Mapping: m, Address: start + addr - s.code.Vaddr}
		p.Location = append(p.Location, l)
		p.Sample = append(p.Sample, &profile.Sample{Location: []*profile.Location{l}, Value: []int64{int64(i)}, Label: map[string][]string{"k": {"v"}}})
	}
	return p
}

func linesOf(l *profile.Location) (lines []string) {
	for _, line := range l.Line {
		lines = append(lines, fmt.Sprintf("%s:%d", line.Function.Name, line.Line))
	}
	return lines
}

// samplesOf returns the header and the samples as pprof prints them.
func samplesOf(p *profile.Profile) string {
	text, _, _ := strings.Cut(p.String(), "Locations\n")
	return text
}

func TestProfileAgreesWithLLVM(t *testing.T) {
	for _, target := range testenv.Targets {
		s := subjectOf(t, target.Arch)
		argv := []string{testenv.Tool(t, "llvm-symbolizer-19"), "--output-style=JSON", "--obj", s.path}
		var addrs []uint64
		for addr := s.code.Vaddr; addr < s.code.Vaddr+s.code.Memsz; addr += 2 {
			addrs = append(addrs, addr)
			argv = append(argv, fmt.Sprintf("%#x", addr))
		}
		var answers []struct {
			Symbol []struct {
				FunctionName string
				Line         int
			}
		}
		must(t, json.Unmarshal([]byte(testenv.Run(t, ".", argv...)), &answers))

		bare := s.profileOf(addrs...)
		named := symbolizeProfile(t, encode(t, bare), Options{})
		if diff := cmp.Diff(samplesOf(bare), samplesOf(named)); diff != "" {
			t.Errorf("the samples changed:\n%s", diff)
		}
		inlined := 0
		for i, answer := range answers {
			// Padding and assembly have no line, and there the tools name things as they like.
			if outermost := answer.Symbol[len(answer.Symbol)-1]; outermost.Line == 0 || outermost.FunctionName == "" {
				continue
			}
			var want []string
			for _, frame := range answer.Symbol {
				function, _, _ := strings.Cut(frame.FunctionName, ".")
				want = append(want, fmt.Sprintf("%s:%d", function, frame.Line))
			}
			inlined += len(want) - 1
			if got := linesOf(named.Location[i]); !slices.Equal(got, want) {
				t.Errorf("%v: %#x is %v, want %v", target.Arch, addrs[i], got, want)
			}
		}
		if inlined == 0 || !named.Mapping[0].HasInlineFrames {
			t.Errorf("%v: no inlined call", target.Arch)
		}
	}
}

// A shelf is a Fetcher that has one executable.
type shelf struct{ subject }

func (s shelf) Fetch(_ context.Context, id module.BuildID, a module.Artifact) (string, error) {
	if id != s.buildID || a != module.Executable {
		return "", fs.ErrNotExist
	}
	return s.path, nil
}

func TestProfileFindsFilesByBuildID(t *testing.T) {
	s := subjectOf(t, machine.RISCV64)
	p := s.profileOf(s.main)
	p.Mapping[0].File = subjectOf(t, machine.AMD64).path
	if got := symbolizeProfile(t, encode(t, p), Options{}); got.Location[0].Line != nil || got.Mapping[0].HasFunctions {
		t.Errorf("a file of another build was used:\n%v", got)
	}
	other := Options{Executable: p.Mapping[0].File}
	if _, warnings := symbolizeLog(t, s.sanitizerFrame(), other); len(warnings) != 1 {
		t.Errorf("an executable of another build gives the warnings %v", warnings)
	}
	store := module.NewStore(&module.Options{Files: []string{s.path}})
	defer func() { _ = store.Close() }()
	for _, opts := range []Options{{Store: store}, {Executable: s.path}, {Fetcher: shelf{s}}} {
		if got := symbolizeProfile(t, encode(t, p), opts); !strings.HasPrefix(strings.Join(linesOf(got.Location[0]), ""), "main:") {
			t.Errorf("with %+v:\n%v", opts, got)
		}
	}
}

// Go's runtime names the Go frames of a cgo program, and gives the others a nameless function.
func TestProfileKeepsWhatIsNamed(t *testing.T) {
	s := subjectOf(t, machine.AMD64)
	p := s.profileOf(s.main, s.main)
	p.Function = []*profile.Function{{ID: 1, Name: "kept"}, {ID: 1 << 63}}
	p.Location[0].Line = []profile.Line{{Function: p.Function[0], Line: 7}}
	p.Location[1].Line = []profile.Line{{Function: p.Function[1]}}
	var uncompressed bytes.Buffer
	must(t, p.WriteUncompressed(&uncompressed))
	got := symbolizeProfile(t, uncompressed.Bytes(), Options{})
	if linesOf(got.Location[0])[0] != "kept:7" || got.Location[1].Line[0].Function.Name != "main" {
		t.Errorf("got\n%v", got)
	}
}

func TestProfilesOfAllocators(t *testing.T) {
	host := testenv.Targets[0]
	for _, test := range []struct{ name, library, debianPackage, setting string }{
		{"gperftools-cpu", "libprofiler.so.0", "libgoogle-perftools4", "CPUPROFILE=out.heap"},
		{"gperftools-heap", "libtcmalloc.so.4", "libgoogle-perftools4", "HEAPPROFILE=out"},
		{"jemalloc", "libjemalloc.so.2", "libjemalloc2", "MALLOC_CONF=prof:true,prof_final:true,lg_prof_sample:10,prof_prefix:out"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			library := testenv.File(t, filepath.Join(host.LibDir, test.library), test.debianPackage)
			p := build(t, host, host.Tool(t, "gcc"), "work.c", "-fno-omit-frame-pointer")
			log := p.run("LD_PRELOAD="+library, test.setting)
			written, _ := filepath.Glob(filepath.Join(p.dir, "out*.heap"))
			if len(written) == 0 {
				t.Fatalf("no profile was written: %s", log)
			}
			data := read(t, written[0])
			var lines []string
			for _, l := range symbolizeProfile(t, data, Options{}).Location {
				lines = append(lines, linesOf(l)...)
			}
			if want := p.marked("hot")[0]; !slices.Contains(lines, want) {
				t.Errorf("%s is not among %v", want, lines)
			}
			beforeMappings := bytes.Index(data, []byte(" r--p "))
			wantRefused(t, data[:beforeMappings])
		})
	}
}

func wantRefused(t *testing.T, data []byte) {
	t.Helper()
	var out bytes.Buffer
	if err := Profile(t.Context(), &out, bytes.NewReader(data), nil); err == nil || out.Len() > 0 {
		t.Errorf("%d damaged bytes give %d, and the error %v", len(data), out.Len(), err)
	}
}

func TestDamagedProfileIsRefused(t *testing.T) {
	s := subjectOf(t, machine.AMD64)
	p := s.profileOf(s.main)
	whole := encode(t, p)
	for n := range len(whole) {
		wantRefused(t, whole[:n])
	}
	whole[len(whole)-5] ^= 1 // in the checksum
	wantRefused(t, whole)
	p.Location = nil
	wantRefused(t, encode(t, p))
}

func FuzzProfile(f *testing.F) {
	s := subjectOf(f, machine.AMD64)
	opts := &Options{Store: module.NewStore(nil), Root: f.TempDir(), Executable: s.path}
	defer func() { _ = opts.Store.Close() }()
	var seed bytes.Buffer
	must(f, s.profileOf(s.main).WriteUncompressed(&seed))
	f.Add(seed.Bytes())
	f.Add([]byte("heap_v2/1\n t*: 1: 2 [0: 0]\n@ 0x400200\n t*: 1: 2 [0: 0]\nMAPPED_LIBRARIES:\n400000-401000 r-xp 0 00:00 1 /p\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var out bytes.Buffer
		if Profile(t.Context(), &out, bytes.NewReader(data), opts) != nil {
			return
		}
		_, err := profile.Parse(&out)
		must(t, err)
	})
}

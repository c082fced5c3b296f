package symbolize

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/module"
)

func (p *program) wantBacktrace(log string, opts Options) {
	p.t.Helper()
	named, warnings := symbolizeLog(p.t, log, opts)
	want := slices.Repeat(p.marked("handler", "fault", "inlined", "exported", "main"), 2)
	if diff := cmp.Diff(want, p.placesIn(named)); diff != "" {
		p.t.Errorf("(-want +got):\n%s\n%s%v", diff, named, warnings)
	}
}

func TestGlibcBacktrace(t *testing.T) {
	for _, target := range testenv.Targets {
		for _, flag := range []string{"-pie", "-rdynamic", "-no-pie", "-static"} {
			t.Run(target.Arch.String()+flag, func(t *testing.T) {
				t.Parallel()
				p := build(t, target, target.Tool(t, "gcc"), "backtrace.c", "-fasynchronous-unwind-tables", flag)
				var opts Options
				if flag == "-static" {
					opts.Executable = p.path // Such a program's frames name no file.
				}
				p.wantBacktrace(p.run(), opts)
			})
		}
	}
}

func TestGlibcBacktraceFromElsewhere(t *testing.T) {
	host := testenv.Targets[0]
	p := build(t, host, host.Tool(t, "gcc"), "backtrace.c", "-rdynamic")
	log := p.run()
	moved := strings.ReplaceAll(log, p.path, "/opt/gone/prog")

	if named, warnings := symbolizeLog(t, moved, Options{}); p.placesIn(named) != nil || len(warnings) != 1 {
		t.Errorf("without the program: %v\n%s", warnings, named)
	}
	p.wantBacktrace(strings.ReplaceAll(log, p.path, "server *:6379"), Options{Executable: p.path})

	libc := regexp.MustCompile(`/\S*/libc\.so\.6`).FindString(log)
	must(t, os.WriteFile(filepath.Join(p.dir, "libc.so.6"), read(t, libc), 0o644))
	p.wantBacktrace(strings.NewReplacer(p.dir, "", libc, "/libc.so.6").Replace(log), Options{Root: p.dir})

	spaced := filepath.Join(t.TempDir(), "my (own) prog")
	must(t, os.WriteFile(spaced, read(t, p.path), 0o644))
	p.wantBacktrace(strings.ReplaceAll(log, p.path, "12:00 E "+spaced), Options{})

	supplied := t.TempDir()
	testenv.Run(t, supplied, host.Tool(t, "objcopy"), "--only-keep-debug", p.path, "prog.debug")
	store := module.NewStore(&module.Options{Files: []string{supplied}})
	defer func() { _ = store.Close() }()
	p.wantBacktrace(moved, Options{Store: store})

	rebuilt := build(t, host, host.Tool(t, "gcc"), "backtrace.c", "-rdynamic", "-O0")
	named, warnings := symbolizeLog(t, moved, Options{Executable: rebuilt.path})
	if len(warnings) == 0 {
		t.Errorf("another build gives no warning:\n%s", named)
	}
	if strings.Contains(named, "] in exported") {
		t.Errorf("another build names a frame whose symbol has moved:\n%s", named)
	}

	both := module.NewStore(&module.Options{Files: []string{p.dir, rebuilt.dir}})
	defer func() { _ = both.Close() }()
	if named, warnings := symbolizeLog(t, moved, Options{Store: both}); p.placesIn(named) != nil || len(warnings) != 1 {
		t.Errorf("with two builds: %v\n%s", warnings, named)
	}
}

func TestInlinedCallsKeepPrefixAndLineEnd(t *testing.T) {
	host := testenv.Targets[0]
	p := build(t, host, host.Tool(t, "gcc"), "backtrace.c")
	log := strings.ReplaceAll("start\n"+p.run(), "\n", "\r\n12:00 E ")
	named, _ := symbolizeLog(t, log, Options{})
	_, line, _ := strings.Cut(p.marked("exported")[0], ":")
	if want := "\r\n12:00 E     inlined in exported at " + p.source + ":" + line + "\r\n"; !strings.Contains(named, want) {
		t.Errorf("%q is not in\n%q", want, named)
	}
}

// The answer is the report that the sanitizer writes with llvm-symbolizer.
func TestSanitizerReport(t *testing.T) {
	testenv.File(t, "/usr/lib/llvm-19/lib/clang/19/lib/linux/libclang_rt.asan-x86_64.a", "libclang-rt-19-dev")
	p := build(t, testenv.Targets[0], testenv.Tool(t, "clang-19"), "freed.c", "-fsanitize=address")
	live := p.run("ASAN_SYMBOLIZER_PATH=" + testenv.Tool(t, "llvm-symbolizer-19"))
	want := p.placesIn(live)
	if len(want) != 5 {
		t.Fatalf("llvm-symbolizer gives %v:\n%s", want, live)
	}
	if named, _ := symbolizeLog(t, live, Options{}); !slices.Equal(p.placesIn(named), want) {
		t.Errorf("a report that has names became\n%s", named)
	}

	link := filepath.Join(t.TempDir(), "llvm-symbolizer")
	must(t, os.Symlink(testenv.Unspool(t), link))
	if ours := p.run("ASAN_SYMBOLIZER_PATH=" + link); !slices.Equal(p.placesIn(ours), want) {
		t.Errorf("through the link, want %v:\n%s", want, ours)
	}

	want = append(want, p.marked("peek", "stale")...) // from the summary
	bare := p.run("ASAN_OPTIONS=symbolize=0")
	markup := p.run("ASAN_OPTIONS=enable_symbolizer_markup=1")
	for _, log := range []string{bare, markup} {
		if named, warnings := symbolizeLog(t, log, Options{}); !slices.Equal(p.placesIn(named), want) || warnings != nil {
			t.Errorf("want %v, got %v and\n%s", want, warnings, named)
		}
	}

	testenv.Run(t, p.dir, "clang-19", "-g", "-o", p.path, p.source)
	for _, log := range []string{bare, markup} {
		named, warnings := symbolizeLog(t, log, Options{})
		if p.placesIn(named) != nil || len(warnings) != 1 || !errors.Is(warnings[0], module.ErrMismatch) {
			t.Errorf("with another build: %v\n%s", warnings, named)
		}
	}
}

// GCC's runtime gives no build ID.
func TestSanitizerReportOfGCC(t *testing.T) {
	host := testenv.Targets[0]
	p := build(t, host, host.Tool(t, "gcc"), "freed.c", "-fsanitize=address", "-w")
	want := p.placesIn(p.run())
	named, _ := symbolizeLog(t, p.run("ASAN_OPTIONS=symbolize=0:print_summary=0"), Options{})
	if len(want) != 5 || !slices.Equal(p.placesIn(named), want) {
		t.Errorf("want %v:\n%s", want, named)
	}
}

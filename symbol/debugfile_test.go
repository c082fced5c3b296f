package symbol_test

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

const (
	compile = "gcc -g -O2 -o prog main.c other.c "
	withID  = "-Wl,--build-id=0xabcdef01; "
	noID    = "-Wl,--build-id=none; "
	detach  = "objcopy --only-keep-debug --compress-debug-sections prog prog.debug; strip -g prog; "
	link    = "objcopy --add-gnu-debuglink=prog.debug prog; "
)

func moveTo(path string) string {
	return "mkdir -p $(dirname " + path + "); mv prog.debug " + path + "; "
}

func TestDebugFileIsFound(t *testing.T) {
	const shareOut = "cp prog twin; dwz -m shared.dwz -M /usr/lib/debug/.dwz/gone.debug prog twin; rm twin; "
	for name, script := range map[string]string{
		"by build ID":            withID + detach + "strip prog; " + moveTo("debug/.build-id/ab/cdef01.debug"),
		"beside the program":     withID + detach + link,
		"by CRC":                 noID + detach + link,
		"in .debug":              noID + detach + link + moveTo(".debug/prog.debug"),
		"under the debug folder": noID + detach + link + moveTo("debug/$(pwd -P)/prog.debug"),
		"through a link":         noID + detach + link + moveTo("real/prog.debug") + "mv prog real; ln -s real/prog prog",
		"past a stale one":       noID + detach + link + moveTo(".debug/prog.debug") + "cp prog prog.debug",
		"with its dwz file unpacked elsewhere": withID + shareOut + detach + moveTo("debug/.build-id/ab/cdef01.debug") +
			"mkdir debug/.dwz; mv shared.dwz debug/.dwz/gone.debug",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			build(t, compile+script).wantLines(basic)
		})
	}
}

func TestDebugFileUnderSysroot(t *testing.T) {
	const install = "mkdir -p root/opt; cp prog root/opt; "
	for name, script := range map[string]string{
		"by build ID": withID + detach + moveTo("root/store/x") + install +
			"mkdir -p root/usr/lib/debug/.build-id/ab; ln -s /store/x root/usr/lib/debug/.build-id/ab/cdef01.debug",
		"by link": noID + detach + link + moveTo("root/usr/lib/debug/opt/prog.debug") + install,
		"dwz":     noID + "cp prog twin; dwz -m s.dwz -M /s.dwz prog twin; " + install + "mv s.dwz root",
		"dwo":     "-gsplit-dwarf -fdebug-prefix-map=$PWD=/build; mkdir -p root/build; mv *.dwo root/build; " + install,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := build(t, compile+script)
			p.check(open(t, module.Ref{Path: "/opt/prog", Root: p.path("root")}), nil, basic, true)
		})
	}
}

func TestMismatchedDebugFileIsRefused(t *testing.T) {
	const rebuild = "gcc -g -O1 -o prog.debug main.c other.c "
	for name, c := range map[string]struct {
		script string
		causes []string
	}{
		"build ID": {
			withID + detach + rebuild + "-Wl,--build-id=0x12345678; " + moveTo("debug/.build-id/ab/cdef01.debug"),
			[]string{"cdef01.debug", "abcdef01", "12345678"},
		},
		"link": {withID + detach + link + rebuild + "-Wl,--build-id=0x12345678", []string{"prog.debug", "abcdef01", "12345678"}},
		"CRC":  {noID + detach + link + rebuild + noID, []string{"prog.debug", "CRC"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if err := build(t, compile+c.script).wantError(3, "worker", c.causes...); !errors.Is(err, module.ErrMismatch) {
				t.Errorf("%v is not ErrMismatch", err)
			}
		})
	}
}

// A skeleton keeps its lines, and the symbol table gives the name.
func TestMissingPartsLeaveNameAndLine(t *testing.T) {
	left := withLines(t, 1, "worker")
	p := build(t, compile+"-gsplit-dwarf; mv prog-main.dwo kept")
	if err := p.wantError(1, left, "prog-main.dwo"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%v is not ErrNotExist", err)
	}
	testenv.Run(t, p.dir, "cp", "prog-other.dwo", "prog-main.dwo")
	_ = p.wantError(1, left, "from another build")
	p.wantLines(marks{7: basic[7]})

	p = build(t, compile+"; cp prog twin; dwz -m shared.dwz -M shared.dwz prog twin; rm shared.dwz")
	_ = p.wantError(1, left, "shared.dwz")
}

func TestMiniDebugInfo(t *testing.T) {
	for _, flags := range []string{"", "--block-size=1000 --check=crc32", "--check=sha256 --lzma2=dict=64MiB,mf=hc3"} {
		p := build(t, compile+withID+"objcopy --only-keep-debug prog mini; strip -g mini; strip prog; "+
			"xz -k "+flags+" mini; objcopy --add-section .gnu_debugdata=mini.xz prog")
		p.wantNames(marks{3: "worker", 5: "main"})
	}
}

func TestNoLinesLeavesDWARFAlone(t *testing.T) {
	p := build(t, compile+"-gsplit-dwarf; rm *.dwo") // which a look at the DWARF would report
	p.check(p.module(), &symbol.Options{NoLines: true}, marks{3: "worker", 7: "other"}, false)
}

func TestLibc(t *testing.T) {
	m := open(t, module.Ref{Path: testenv.File(t, "/usr/lib/x86_64-linux-gnu/libc.so.6", "libc6")})
	if info, _ := m.Info(); info.DebugPath == "" {
		testenv.Missing(t, "libc6-dbg")
	}
	s := symbol.New(nil)
	for name, file := range map[string]string{"raise": "raise.c", "abort": "abort.c", "__libc_start_main": "libc-start.c", "malloc": "malloc.c"} {
		addr, err := s.Address(m, name)
		if err != nil {
			t.Fatal(err)
		}
		locs, err := s.AppendELF(nil, m, addr)
		if l := locs[len(locs)-1]; l.Function != name || !strings.HasSuffix(l.File, "/"+file) || l.Line == 0 || err != nil {
			t.Errorf("%s: got %s, %v", name, spell(locs), err)
		}
	}
}

func TestTruncatedDebugFileIsAnError(t *testing.T) {
	p := build(t, compile+withID+detach+link)
	m, s := p.module(), symbol.New(nil)
	p.check(m, nil, marks{6: basic[6]}, true)
	if err := os.Truncate(p.path("prog.debug"), 0); err != nil {
		t.Fatal(err)
	}
	if locs, err := s.AppendELF(nil, m, p.mark(3)); len(locs) != 1 || !errors.Is(err, module.ErrChanged) {
		t.Errorf("got %s, %v", spell(locs), err)
	}
	if locs, _ := s.AppendELF(nil, m, p.mark(3)); spell(locs) != "worker" {
		t.Errorf("afterwards got %s", spell(locs))
	}
}

package symbolize

import (
	"bufio"
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

// A subject is a fixture, with the start of its main as debug/elf reads it.
type subject struct {
	path    string
	buildID module.BuildID
	main    uint64
	code    elf.ProgHeader
}

func subjectOf(t testing.TB, arch machine.Arch) subject {
	s := subject{path: testbins.Get(t, arch, "calls-gcc").Program}
	f, err := elf.Open(s.path)
	must(t, err)
	defer func() { _ = f.Close() }()
	symbols, err := f.Symbols()
	must(t, err)
	for _, sym := range symbols {
		if sym.Name == "main" {
			s.main = sym.Value
		}
	}
	for _, p := range f.Progs {
		if p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 {
			s.code = p.ProgHeader
		}
	}
	const noteHeader = 16
	note, err := f.Section(".note.gnu.build-id").Data()
	must(t, err)
	s.buildID = module.BuildID(fmt.Sprintf("%x", note[noteHeader:]))
	return s
}

func (s subject) sanitizerFrame() string {
	return fmt.Sprintf("#0 0x1234  (%s+%#x) (BuildId: %s)", s.path, s.main, s.buildID)
}

// markup maps the code at 0x70000000, and returns the address of main there.
func (s subject) markup() (context string, main uint64) {
	const start = 0x70000000
	context = fmt.Sprintf("{{{reset}}}\n{{{module:7:%s:elf:%s}}}\n{{{mmap:%#x:%#x:load:7:rx:%#x}}}\n", s.path, s.buildID, start, s.code.Memsz, s.code.Vaddr)
	return context, start + s.main - s.code.Vaddr
}

// kernelLines are written from the format strings of Linux, old and new.
func (s subject) kernelLines() []string {
	name := filepath.Base(s.path)
	start := s.code.Vaddr &^ 0xfff
	size := (s.code.Vaddr+s.code.Memsz+0xfff)&^0xfff - start
	old := fmt.Sprintf(" in %s[%x+%x]", name, start, size)
	current := fmt.Sprintf(" in %s[%x,%x+%x]", name, s.main-s.code.Vaddr+s.code.Off, start, size)
	segfault := fmt.Sprintf("[ 12.5] k[43]: segfault at 0 ip %016x sp 00007ffc0 error 4", s.main)
	arm64 := "k[43]: unhandled exception: DABT (lower EL), ESR 0x92000006, level 2 translation fault"
	riscv64 := "k[43]: unhandled signal 11 code 0x1 at 0x0000000000000000"
	return []string{
		segfault + old,
		segfault + current + " likely on CPU 1 (core 1, socket 0)",
		fmt.Sprintf("traps: k[43] trap divide error ip:%x sp:7ffc0 error:0", s.main) + old,
		arm64 + current,
		arm64 + old + fmt.Sprintf("\nCPU: 0 PID: 43\npstate: 60001000\npc : %016x", s.main),
		riscv64 + current,
		riscv64 + old + fmt.Sprintf("\nCPU: 0 PID: 43\nepc : %016x ra : 0000000000000001", s.main),
	}
}

func TestKernelLines(t *testing.T) {
	for _, target := range testenv.Targets {
		s := subjectOf(t, target.Arch)
		for _, line := range s.kernelLines() {
			named, warnings := symbolizeLog(t, line, Options{Executable: s.path})
			if !strings.HasPrefix(named, line+" in main at ") || warnings != nil {
				t.Errorf("%v: got %v and\n%s", target.Arch, warnings, named)
			}
		}
	}
}

func TestKernelLineNeedsCodeOfItsSize(t *testing.T) {
	s := subjectOf(t, machine.AMD64)
	root := t.TempDir()
	must(t, os.MkdirAll(filepath.Join(root, "usr", "bin"), 0o755))
	must(t, os.WriteFile(filepath.Join(root, "usr", "bin", filepath.Base(s.path)), read(t, s.path), 0o644))
	for _, line := range s.kernelLines()[:2] {
		if named, _ := symbolizeLog(t, line, Options{Root: root}); !strings.Contains(named, " in main ") {
			t.Errorf("the program is not found in /usr/bin: %s", named)
		}
		line = strings.Replace(line, "000]", "9000]", 1)
		if named, warnings := symbolizeLog(t, line, Options{Root: root}); named != line || len(warnings) != 1 {
			t.Errorf("another program of that name gives %v and %s", warnings, named)
		}
	}
}

func TestMarkup(t *testing.T) {
	for _, target := range testenv.Targets {
		s := subjectOf(t, target.Arch)
		context, main := s.markup()
		for _, test := range []struct {
			heading, element string
			isInMain         bool // and not at the byte before it
		}{
			{"", "{{{bt:0:%#x:pc}}}", true},
			{"", "{{{bt:1:%#x:ra}}}", false},
			{"", "{{{bt:1:%#x}}}", false},
			{"==1==ERROR: AddressSanitizer: SEGV\n", "{{{bt:0:%#x}}}", true},
			{"", "at {{{pc:%#x}}}.", true},
			{"", "{{{reset}}}{{{pc:%#x}}}", false},
		} {
			named, _ := symbolizeLog(t, test.heading+context+fmt.Sprintf(test.element, main), Options{})
			if strings.Contains(named, " in main ") != test.isInMain || !strings.Contains(named, context) {
				t.Errorf("%v: %+v gives\n%s", target.Arch, test, named)
			}
		}
	}
	if named, _ := symbolizeLog(t, "{{{{symbol:_ZN1a1bEv}}} {{{symbol:\x1b}}}", Options{}); named != `{a::b() \x1b` {
		t.Errorf("symbols became %q", named)
	}
}

func TestPrefixesAndLineEnds(t *testing.T) {
	s := subjectOf(t, machine.ARM64)
	for _, frame := range []string{s.sanitizerFrame(), fmt.Sprintf("%s[%#x]", s.path, s.main)} {
		clean, _ := symbolizeLog(t, frame, Options{})
		if !strings.HasPrefix(clean, frame+" in main at ") {
			t.Fatalf("got %s", clean)
		}
		if again, _ := symbolizeLog(t, clean, Options{}); again != clean {
			t.Errorf("a second pass gives %s", again)
		}
		for _, layout := range []string{
			"\ufeff%s\r\n", "a\r%s\rb\r", "%s \r\r\n\n", "Jan 1 host k[12]: %[1]s#012%[1]s\n", "\x1b[1;31m%s\x1b[0m\n",
			`{"msg":"%[1]s\n%[1]s"}`, "\xff\x00\x00%s", "[bt]: (1) %s\n", "k|%s\n", "a+0x1) [0x {{{ ( %s",
		} {
			var out bytes.Buffer
			must(t, Log(t.Context(), &out, iotest.OneByteReader(strings.NewReader(fmt.Sprintf(layout, frame))), nil))
			if want := fmt.Sprintf(layout, clean); out.String() != want {
				t.Errorf("got  %q\nwant %q", &out, want)
			}
		}
	}
}

func TestOtherLinesAreCopied(t *testing.T) {
	s := subjectOf(t, machine.AMD64)
	text := "bye (+0x12)\r\nbuffer[0x10] f(a+0x10) [1+2]\n\n\x00\xff{{{bt:x}}} {{{" +
		strings.Repeat("(+0x1)[0x", maxLine/8) + s.sanitizerFrame() + "\nlast"
	if named, warnings := symbolizeLog(t, text, Options{}); named != text || warnings != nil {
		t.Errorf("the text changed, with warnings %v", warnings)
	}
	if named, _ := symbolizeLog(t, text+"\n"+s.sanitizerFrame(), Options{}); !strings.Contains(named, " in main ") {
		t.Error("a line after one past the limit is not named")
	}
	if err := Log(t.Context(), io.Discard, strings.NewReader("\xff\xfea\x00"), nil); err == nil {
		t.Error("UTF-16 is not refused")
	}
}

func TestLinesAreWrittenAsTheyArrive(t *testing.T) {
	in, feed := io.Pipe()
	results, out := io.Pipe()
	go func() {
		content, _, err := Detect(in)
		if err == nil {
			err = Log(t.Context(), out, content, nil)
		}
		out.CloseWithError(err)
	}()
	defer func() { _ = feed.Close() }()
	reader := bufio.NewReader(results)
	for _, line := range []string{"a\n", "b\r", "c\r\n"} {
		_, err := io.WriteString(feed, line)
		must(t, err)
		// This would never return if the line were held back.
		if got, err := reader.ReadString(line[len(line)-1]); got != line {
			t.Fatalf("got %q, %v; want %q", got, err, line)
		}
	}
}

func TestNamesAreEscaped(t *testing.T) {
	s := subjectOf(t, machine.AMD64)
	altered := bytes.ReplaceAll(read(t, s.path), []byte("main\x00"), []byte("m\x1b\nn\x00"))
	s.path = filepath.Join(t.TempDir(), "prog")
	must(t, os.WriteFile(s.path, altered, 0o644))
	if named, _ := symbolizeLog(t, s.sanitizerFrame(), Options{}); !strings.Contains(named, ` in m\x1b\x0an at `) {
		t.Errorf("got %q", named)
	}
}

func FuzzLog(f *testing.F) {
	s := subjectOf(f, machine.AMD64)
	// The root keeps what the fuzzer makes up from naming this host's files.
	files, err := newFinder(&Options{Root: f.TempDir(), Executable: s.path})
	must(f, err)
	defer files.close()
	s.path = filepath.Base(s.path)
	context, main := s.markup()
	f.Add(fmt.Sprintf("%s{{{bt:0:%#x:pc}}} {{{data:0x1}}}{{{symbol:_Z1fv}}}\r\n", context, main))
	f.Add(fmt.Sprintf("E %s\n%s(main+0x4) [%#x]\r", s.sanitizerFrame(), s.path, s.main+4))
	for _, line := range s.kernelLines() {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var out bytes.Buffer
		err := copyLog(t.Context(), &out, strings.NewReader(text), files)
		if err != nil || strings.Contains(text, "{{{") {
			return
		}
		// Without markup, text is only ever added.
		rest := out.Bytes()
		for i := range len(text) {
			var found bool
			if _, rest, found = bytes.Cut(rest, []byte{text[i]}); !found {
				t.Fatalf("byte %d is lost from %q", i, &out)
			}
		}
	})
}

package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
)

// inlinedCall returns an address in a fixture at which two calls are inlined,
// and what -fis must print for it.
func inlinedCall(f testbins.Fixture) (addr, answer string) {
	for _, frame := range f.Frames[1:4] {
		answer += fmt.Sprintf("%s\n%s:%d\n", frame.Function, filepath.Base(frame.File), frame.Line)
	}
	return fmt.Sprintf("%x", f.Frames[1].PC-f.Bias-1), answer
}

func TestAddr2lineReadsEveryArchitecture(t *testing.T) {
	for _, target := range testenv.Targets {
		for _, name := range []string{"calls-gcc", "calls-clang"} {
			f := testbins.Get(t, target.Arch, name)
			addr, want := inlinedCall(f)
			if got := succeed(t, "addr2line", "-fis", "-e", f.Program, addr); got != want {
				t.Errorf("%s: got\n%swant\n%s", f, got, want)
			}
		}
	}
}

func TestAddr2lineInput(t *testing.T) {
	f := callsFixture(t)
	addr, answer := inlinedCall(f)
	const unknown = "??\n??:0\n"
	for input, want := range map[string]string{
		"0xA\nA\n":                       answer + answer,
		"\ufeff0xA\r\n\r\n  0XA \t\r\nA": answer + unknown + answer + answer,
		"A\n\n \n":                       answer + unknown + unknown,
		"\ufeff":                         "",
		"0000A: call\n0xA,\n":            answer + answer,
		"A\n,\nno_such_name\n0x\n-1\n":   answer + strings.Repeat(unknown, 4),
		"1\n1ffffffffffffffff\nA\n":      unknown + unknown + answer,
		"":                               "",
	} {
		for _, spelled := range []string{addr, strings.ToUpper(addr)} {
			got := invoke(t, strings.ReplaceAll(input, "A", spelled), "addr2line", "-fis", "-e", f.Program)
			if got != (outcome{stdout: want}) {
				t.Errorf("%q: got %+v, want %q", input, got, want)
			}
		}
	}
}

func TestAddr2lineKeepsTheOrderOfALongList(t *testing.T) {
	t.Setenv("GOGC", "100") // or the command would tune this process
	f := callsFixture(t)
	addr, answer := inlinedCall(f)
	fault := f.Frames[0]
	answers := [][2]string{
		{addr, answer}, {",", "??\n??:0\n"}, {"ffffffffffffffff", "??\n??:0\n"},
		{fmt.Sprintf("%x", fault.PC-f.Bias), fmt.Sprintf("fault\n%s:%d\n", filepath.Base(fault.File), fault.Line)},
	}
	var input, want strings.Builder
	for rng := rand.New(rand.NewPCG(1, 1)); input.Len() < 1<<20; {
		pair := answers[rng.IntN(len(answers))]
		input.WriteString(pair[0] + "\n")
		want.WriteString(pair[1])
	}
	if got := invoke(t, input.String(), "addr2line", "-fis", "-e", f.Program); got != (outcome{stdout: want.String()}) {
		t.Errorf("the output differs; status %d, %s", got.status, got.stderr)
	}
}

func TestAddr2lineAnswersEachLineAtOnce(t *testing.T) {
	t.Setenv("DEBUGINFOD_URLS", "")
	f := callsFixture(t)
	addr, want := inlinedCall(f)
	stdin, questions := io.Pipe()
	answers, stdout := io.Pipe()
	status := make(chan int)
	go func() {
		status <- run(&environment{stdin, stdout, io.Discard}, []string{"/usr/local/bin/addr2line", "-fis", "-e", f.Program})
	}()
	// The second write ends in the middle of a line.
	for _, part := range []string{addr + "\n", addr + "\n" + addr[:2], addr[2:] + "\n"} {
		got := make([]byte, len(want))
		_, _ = io.WriteString(questions, part)
		if _, err := io.ReadFull(answers, got); string(got) != want || err != nil {
			t.Fatalf("got %q, %v", got, err)
		}
	}
	if must(t, questions.Close()); <-status != exitOK {
		t.Error("the command failed")
	}
}

func TestAddr2lineErrors(t *testing.T) {
	program := callsFixture(t).Program
	text := place(t, t.TempDir(), "notes.txt", "This is no program, though it is long enough for the header of one.\n")
	for _, c := range []struct {
		args   []string
		stdin  string
		status int
		cause  string
	}{
		{[]string{"1"}, "", exitFailure, "a.out"},
		{[]string{"-e", text, "1"}, "", exitFailure, "notes.txt"},
		{[]string{"-e", program, "-j", ".none", "1"}, "", exitFailure, "section .none"},
		{[]string{"-e", program}, "\xff\xfe1\x00\n\x00", exitFailure, "UTF-16"},
		{[]string{"-e", program, "-z"}, "", exitUsage, "-z"},
		{[]string{"-e", program, "--z"}, "", exitUsage, "--z"},
	} {
		got := invoke(t, c.stdin, append([]string{"addr2line"}, c.args...)...)
		if got.status != c.status || got.stdout != "" || !strings.Contains(got.stderr, c.cause) || strings.Count(got.stderr, "\n") != 1 {
			t.Errorf("%q: %+v", c.args, got)
		}
	}
}

const addr2lineSource = `volatile int sink;
__attribute__((cold, noinline)) void rare(void) { sink++; }
static inline __attribute__((always_inline)) void step(int i)
{
	sink = sink * 3 + i;
}
__attribute__((noinline)) void spin(int n)
{
	for (int i = 0; i < n; i++)
		step(i);
	if (n == 7)
		rare();
}
int main(int argc, char **argv)
{
	spin(100000000 * argc);
	return 0;
}
`

// buildSpin runs a compiler, given with its flags, to make "spin" in a new folder.
func buildSpin(t *testing.T, compiler ...string) (dir, program string) {
	dir = t.TempDir()
	place(t, dir, "spin.c", addr2lineSource)
	testenv.Tool(t, compiler[0])
	testenv.Run(t, dir, append(compiler, "-O2", "-o", "spin", "spin.c")...)
	return dir, filepath.Join(dir, "spin")
}

var instructionLine = regexp.MustCompile(`(?m)^ +([0-9a-f]+):\t(.*)`)

// instructionsOf lists the addresses of a function's instructions, less padding.
func instructionsOf(t *testing.T, objdump, program, function string) (addrs []string) {
	for _, m := range instructionLine.FindAllStringSubmatch(testenv.Run(t, "", objdump, "--disassemble="+function, program), -1) {
		if strings.Contains(m[2], "\t") && !strings.Contains(m[2], "nop") {
			addrs = append(addrs, m[1])
		}
	}
	if len(addrs) == 0 {
		t.Fatalf("%s has no function %s", program, function)
	}
	return addrs
}

// GNU repeats the innermost discriminator on the lines of the callers.
var (
	discriminator       = regexp.MustCompile(` \(discriminator \d+\)`)
	callerDiscriminator = regexp.MustCompile(`(inlined by.*) \(discriminator \d+\)`)
)

func TestAddr2lineMatchesGNU(t *testing.T) {
	gnu, objdump := testenv.Tool(t, "addr2line"), testenv.Tool(t, "objdump")
	_, program := buildSpin(t, "gcc", "-gdwarf-4")
	addrs := append(instructionsOf(t, objdump, program, "spin"), instructionsOf(t, objdump, program, "spin.cold")...)
	addrs = append(addrs, instructionsOf(t, objdump, program, "_start")[1], "0", ",", "main", "spin+0x4", "register_tm_clones+0")
	for _, flags := range []string{
		"", "-a", "-f", "-s", "-p", "-fp", "-ip", "-aif", "-Cafips", "--addresses --functions --inlines --pretty-print --basenames",
		"--demangle=gnu-v3 --func --inline --pretty", "-f -r -b elf64-x86-64",
	} {
		args := append(strings.Fields(flags), append([]string{"--exe=" + program}, addrs...)...)
		got, want := succeed(t, append([]string{"addr2line"}, args...)...), testenv.Run(t, "", append([]string{gnu}, args...)...)
		if want = callerDiscriminator.ReplaceAllString(want, "$1"); flags == "-aif" {
			got, want = discriminator.ReplaceAllString(got, ""), discriminator.ReplaceAllString(want, "")
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-GNU +ours):\n%s", flags, diff)
		}
	}
	args := []string{"-afp", "-j", ".text", "-e", program, "0", "0x10", "0x100000"}
	if got, want := succeed(t, append([]string{"addr2line"}, args...)...), testenv.Run(t, "", append([]string{gnu}, args...)...); got != want {
		t.Errorf("with -j got\n%swant\n%s", got, want)
	}
}

func TestAddr2lineOnObjectFiles(t *testing.T) {
	llvm := testenv.Tool(t, "llvm-addr2line-19")
	for _, target := range testenv.Targets {
		for _, compiler := range [][]string{{target.Triple + "-gcc", "-gz"}, {"clang-19", "--target=" + target.Triple}} {
			// The answers must be LLVM's for the same instructions once linked.
			dir, object := buildSpin(t, append(compiler, "-g", "-c", "-Dcold=used")...)
			testenv.Run(t, dir, testenv.Tool(t, "ld.lld-19"), "--no-relax", "-e", "main", "-o", "linked", object)
			about := func(file string) []string {
				return append([]string{"-fip", "-e", file}, instructionsOf(t, target.Tool(t, "objdump"), file, "spin")...)
			}
			got := succeed(t, append([]string{"addr2line"}, about(object)...)...)
			want := testenv.Run(t, "", append([]string{llvm}, about(filepath.Join(dir, "linked"))...)...)
			want = regexp.MustCompile(`\.L\w+`).ReplaceAllString(want, "spin") // it takes labels for functions
			if diff := cmp.Diff(strings.ReplaceAll(want, ":0", ":?"), got); diff != "" || !strings.Contains(got, "step at ") {
				t.Errorf("%s (-LLVM +ours):\n%s", compiler, diff)
			}
		}
	}
	_, object := buildSpin(t, "gcc", "-g", "-c", "-ffunction-sections")
	for _, args := range [][]string{{"-j", ".text.startup.main", "0"}, {"main+0"}} {
		if got := succeed(t, append([]string{"addr2line", "-fs", "-e", object}, args...)...); got != "main\nspin.c:15\n" && got != "main\nspin.c:16\n" {
			t.Errorf("%s: got %q", args, got)
		}
	}
}

func TestAddr2lineFindsDebugFiles(t *testing.T) {
	testenv.Tool(t, "objcopy")
	dir, program := buildSpin(t, "gcc", "-g", "-Wl,--build-id=0xabcdef01")
	testenv.Run(t, dir, "sh", "-ec", `mkdir -p root/bin root/usr/lib/debug/.build-id/ab wrong/.build-id/ab
		objcopy --only-keep-debug spin root/usr/lib/debug/.build-id/ab/cdef01.debug
		gcc -g -Wl,--build-id=0x12345678 -o wrong/.build-id/ab/cdef01.debug spin.c
		objcopy -g spin; cp spin root/bin`)
	root := filepath.Join(dir, "root")
	for _, args := range [][]string{
		{"-e", program, "--debug-dir", filepath.Join(root, "usr/lib/debug")},
		{"-e", program, "--sysroot", root},
		{"-e", "/bin/spin", "--sysroot", root},
		{"-e", filepath.Join(root, "bin/spin"), "--sysroot", root},
	} {
		if got := succeed(t, append([]string{"addr2line", "-s", "rare"}, args...)...); got != "spin.c:2\n" {
			t.Errorf("%s: got %q", args, got)
		}
	}
	got := invoke(t, "", "addr2line", "-f", "-e", program, "--debug-dir", filepath.Join(dir, "wrong"), "rare", "rare+1")
	if got.stdout != "rare\n??:?\nrare\n??:?\n" || got.status != exitOK || strings.Count(got.stderr, "\n") != 1 ||
		!strings.Contains(got.stderr, "abcdef01") || !strings.Contains(got.stderr, "12345678") {
		t.Errorf("with the wrong debug file: %+v", got)
	}
}

package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/testenv"
)

func TestSymbolizeLog(t *testing.T) {
	fixture := callsFixture(t)
	frame := fmt.Sprintf("#0 0x1  (/gone/%s+%#x)", filepath.Base(fixture.Program), fixture.PCs()[0])
	for _, flag := range []string{"--exe", "--files"} {
		got := invoke(t, "before\r\n"+frame+"\r\nafter", "symbolize", flag, fixture.Program)
		isNamed := strings.HasPrefix(got.stdout, "before\r\n"+frame+" in ") && strings.HasSuffix(got.stdout, "\r\nafter")
		if !isNamed || got.stderr != "" {
			t.Errorf("with %s: %+v", flag, got)
		}
	}
}

func TestSymbolizeLeavesTheOutputOfADamagedProfile(t *testing.T) {
	dir := t.TempDir()
	bare := succeed(t, "stack", "--no-symbols", "--format", "pprof", "--exe", callsFixture(t).Program, callsFixture(t).Core)
	output := place(t, dir, "out.pb.gz", "old")
	for _, damaged := range []string{bare[:len(bare)-9], "", "no profile\n"} {
		got := invoke(t, damaged, "symbolize", "-o", output)
		if got.status != exitFailure || !strings.Contains(got.stderr, "standard input: ") || contentOf(t, output) != "old" {
			t.Errorf("%d bytes give %+v", len(damaged), got)
		}
	}
	if got := invoke(t, bare, "symbolize", "-o", output); got.status != exitOK || contentOf(t, output) == "old" {
		t.Errorf("the whole profile gives %+v", got)
	}
}

func invokeAsLLVM(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	t.Setenv("DEBUGINFOD_URLS", "")
	var stdout, stderr strings.Builder
	env := &environment{stdin: strings.NewReader(stdin), stdout: &stdout, stderr: &stderr}
	if run(env, append([]string{"/bin/llvm-symbolizer-19"}, args...)) != exitOK {
		t.Fatalf("%q: %s", args, &stderr)
	}
	return stdout.String()
}

func TestLLVMProtocol(t *testing.T) {
	llvm := testenv.Tool(t, "llvm-symbolizer-19")
	// These say where a function or variable is declared, which is not kept.
	declared := regexp.MustCompile(`"StartAddress":"\w*","StartFileName":"[^"]*"|(?m)^(\d+ \d+)\n.*$`)
	for _, target := range testenv.Targets {
		fixture := testbins.Get(t, target.Arch, "calls-gcc")
		var requests strings.Builder
		for _, pc := range fixture.PCs()[:3] {
			fmt.Fprintf(&requests, "CODE \"%s\" %#x\n%[1]s %[2]d\n", fixture.Program, pc-1)
		}
		variables := regexp.MustCompile(`(?m)^(\w+) \w+ [bBdD] `).FindAllStringSubmatch(testenv.Run(t, ".", target.Tool(t, "nm"), "-S", fixture.Program), -1)
		fmt.Fprintf(&requests, "DATA %s 0x%s\nDATA %[1]s 1\nCODE %[1]s 1\n", fixture.Program, variables[0][1])
		for _, args := range [][]string{
			{"--demangle", "--inlines", "--default-arch=x86_64"},
			{"--inlining", "-demangle=false", "--output-style=JSON"},
			{"-aps", "--output-style", "GNU"},
			{"--no-inlines", "--functions=none"},
		} {
			cmd := testenv.Command(t, ".", append([]string{llvm}, args...)...)
			cmd.Stdin = strings.NewReader(requests.String())
			want, err := cmd.Output()
			must(t, err)
			got := invokeAsLLVM(t, requests.String(), args...)
			if diff := cmp.Diff(declared.ReplaceAllString(string(want), "$1"), declared.ReplaceAllString(got, "$1")); diff != "" {
				t.Errorf("%v %q (-llvm +ours):\n%s", target.Arch, args, diff)
			}
		}
	}
}

// A client waits for an answer to every line, whatever is wrong with it.
func TestLLVMProtocolAlwaysAnswers(t *testing.T) {
	const requests = "rubbish\n\nCODE \"/gone\" 0x1\nFRAME /gone 1\nDATA \"\n"
	if got := invokeAsLLVM(t, requests); strings.Count(got, "\n\n") != 5 {
		t.Errorf("got %q", got)
	}
	if got := invokeAsLLVM(t, requests, "--output-style=JSON"); strings.Count(got, `"Error":`) != 5 {
		t.Errorf("got %q", got)
	}
}

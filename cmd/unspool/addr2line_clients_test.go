//go:build unix

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/pprof/profile"

	"example.com/unspool/internal/testing/testenv"
)

// runWithOurAddr2line runs a program whose PATH has nothing but a link to unspool.
func runWithOurAddr2line(t *testing.T, dir string, argv ...string) string {
	bin := t.TempDir()
	must(t, os.Symlink(testenv.Unspool(t), filepath.Join(bin, "addr2line")))
	cmd := testenv.Command(t, dir, argv...)
	cmd.Env = append(cmd.Environ(), "PATH="+bin, "HOME="+dir, "PPROF_TOOLS=")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", argv, err, out)
	}
	return string(out)
}

func TestPprofUsesAddr2line(t *testing.T) {
	objdump := testenv.Tool(t, "objdump")
	dir, program := buildSpin(t, "gcc", "-g", "-no-pie")
	mapping := &profile.Mapping{ID: 1, Start: 0x401000, Limit: 0x402000, Offset: 0x1000, File: program}
	p := profile.Profile{SampleType: []*profile.ValueType{{Type: "samples", Unit: "count"}}, Mapping: []*profile.Mapping{mapping}}
	for i, digits := range instructionsOf(t, objdump, program, "spin") {
		addr, _ := strconv.ParseUint(digits, 16, 64)
		p.Location = append(p.Location, &profile.Location{ID: uint64(i + 1), Mapping: mapping, Address: addr})
		p.Sample = append(p.Sample, &profile.Sample{Location: p.Location[i:][:1], Value: []int64{1}})
	}
	var encoded strings.Builder
	must(t, p.Write(&encoded))
	place(t, dir, "spin.pprof", encoded.String())

	pprof := filepath.Join(dir, "pprof")
	testenv.Run(t, testenv.Root(t), "go", "build", "-o", pprof, "github.com/google/pprof")
	out := runWithOurAddr2line(t, dir, pprof, "-symbolize=local", "-lines", "-traces", "spin.pprof")
	if !regexp.MustCompile(`step \S*spin.c:5 \(inline\)\n +spin \S*spin.c:10\n`).MatchString(out) {
		t.Errorf("pprof does not show the inlined call:\n%s", out)
	}
}

func TestPerfUsesAddr2line(t *testing.T) {
	perf := testenv.Tool(t, "perf")
	dir, program := buildSpin(t, "gcc", "-g")
	record := testenv.Command(t, dir, perf, "record", "-N", "-e", "cpu-clock:u", "-F", "500", "-o", "perf.data", program)
	if out, err := record.CombinedOutput(); err != nil {
		testenv.Missing(t, "the right to use perf events: "+string(out))
	}
	out := runWithOurAddr2line(t, dir, perf, "script", "-F", "+srcline", "-i", "perf.data")
	if !regexp.MustCompile(`spin\+0x[0-9a-f]+ .*\n +spin.c:5\n`).MatchString(out) {
		t.Errorf("perf does not show the line:\n%.2000s", out)
	}
}

package main

import (
	"debug/elf"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/internal/testing/truth"
	"example.com/unspool/internal/testing/truth/record"
)

func writeList(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "programs.list")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestProgramList(t *testing.T) {
	list, err := readProgramList(writeList(t, "\ufeff# comment\r\nroot: lua zstd\r\n\r\nsort  arm64,riscv64 8 $RECORD sort  -n"))
	if err != nil {
		t.Fatal(err)
	}
	chosen, err := list.choose("riscv64", []string{"sort"})
	want := []program{{name: "sort", target: testenv.Targets[2], every: 8, command: "$RECORD sort  -n"}}
	if err != nil || !slices.Equal(chosen, want) || !slices.Equal(list.packages, []string{"lua", "zstd"}) {
		t.Errorf("got %+v (%v) and the packages %q", chosen, err, list.packages)
	}
	if _, err := list.choose("", []string{"sort", "typo"}); err == nil {
		t.Error("a name that is not in the list is accepted")
	}
	if _, err := list.choose("x86-64", nil); err == nil {
		t.Error("a run of no programs is accepted")
	}
	for _, line := range []string{"sort arm64 8", "sort vax 8 true", "sort arm64 0 true"} {
		if _, err := readProgramList(writeList(t, "\n"+line)); err == nil || !strings.Contains(err.Error(), "programs.list:2:") {
			t.Errorf("%q: the error is %v", line, err)
		}
	}
}

func TestListedInputsExist(t *testing.T) {
	list, err := readProgramList(filepath.Join("testdata", "programs", "programs.list"))
	if err != nil {
		t.Fatal(err)
	}
	c, paths := recorder{list: list}, map[string]bool{}
	for _, p := range list.programs {
		path, err := c.pathOf(p)
		if err != nil || paths[path] {
			t.Errorf("%v: listed twice, or %v", p, err)
		}
		paths[path] = true
	}
}

func TestTargets(t *testing.T) {
	for _, test := range []struct {
		score truth.Score
		v     truth.Variant
		meets bool
	}{
		{truth.Score{Exact: 99_995, Truncated: 5}, truth.AsCompiled, true},
		{truth.Score{Exact: 99_985, Truncated: 15}, truth.AsCompiled, false},
		{truth.Score{Exact: 99_985, Truncated: 15}, truth.Bare, true},
		{truth.Score{Exact: 99_850, Truncated: 150}, truth.Bare, false},
		{truth.Score{Exact: 999_999, Wrong: 1}, truth.Bare, false},
		{truth.Score{Exact: 9, Truncated: 1}, truth.NoFile, true},
	} {
		err := checkTarget("all", test.v, &test.score, minExactTotal(test.v))
		if (err == nil) != test.meets {
			t.Errorf("%v, %v: %v", &test.score, test.v, err)
		}
	}
}

// The recorded truth must be the chain of calls in the source. The grading must accept
// the unwinder's stacks, and notice when the truth is another.
func TestRecordAndGrade(t *testing.T) {
	testenv.Host(t)
	for _, target := range testenv.Targets {
		t.Run(target.Arch.String(), func(t *testing.T) {
			target.Tool(t, "gcc")
			qemu := testenv.Tool(t, strings.Fields(emulators[target.Arch])[0])
			if !strings.Contains(testenv.Run(t, "", qemu, "--version"), "version 7.2.") {
				testenv.Missing(t, "qemu-user 7.2")
			}
			inputs, err := filepath.Abs("testdata")
			if err != nil {
				t.Fatal(err)
			}
			p := program{name: "chain", target: target, every: 1, command: "$TRIPLE-gcc -O1 -no-pie -o a $INPUTS/chain.c; $RECORD ./a"}
			var out strings.Builder
			s := programsRun{recorder: &recorder{dir: t.TempDir(), list: &programList{inputs: inputs}}, out: &out, variants: programVariants[:1]}
			r, err := s.recorder.loadOrRecord(p)
			if err != nil {
				t.Fatal(err)
			}
			inLeaf := sampleOfChain(t, r, s.recorder.dir, "leaf", "middle", "main")
			recorded := 0
			for _, region := range inLeaf.Memory {
				recorded += len(region.Data)
			}
			if recorded > 1<<20 {
				t.Errorf("the sample has %d bytes of a stack that is nearly all zeros", recorded)
			}

			path, err := s.recorder.pathOf(p)
			if err != nil {
				t.Fatal(err)
			}
			// measure grades a kept recording that has one sample, with the given truth.
			measure := func(stack []record.Word) error {
				inLeaf := inLeaf
				inLeaf.Truth = stack
				r.Samples = []record.Sample{inLeaf}
				if err := truth.Save(path, r); err != nil {
					t.Fatal(err)
				}
				return s.measure([]program{p})
			}
			if err := measure(inLeaf.Truth); err != nil || !strings.Contains(out.String(), "exact 100.00%") {
				t.Errorf("with the true stack: %v\n%s", err, &out)
			}
			for name, stack := range map[string][]record.Word{
				"lacks a frame":        slices.Delete(slices.Clone(inLeaf.Truth), 1, 2),
				"goes on past the end": append(slices.Clone(inLeaf.Truth), inLeaf.Truth[1]),
			} {
				if err := measure(stack); err == nil || !strings.Contains(err.Error(), "1 wrong") {
					t.Errorf("with a truth that %s: %v", name, err)
				}
			}
		})
	}
}

// sampleOfChain returns a sample whose true stack starts in the given functions of
// the program a, which is not position-independent.
func sampleOfChain(t *testing.T, r *record.Recording, dir string, functions ...string) record.Sample {
	i := slices.IndexFunc(r.Mappings, func(m record.Mapping) bool { return filepath.Base(m.Path) == "a" })
	if i < 0 {
		t.Fatalf("the program is not among %v", r.Mappings)
	}
	file, err := elf.Open(filepath.Join(dir, r.Mappings[i].Path))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	symbols, err := file.Symbols()
	if err != nil {
		t.Fatal(err)
	}
	liesIn := func(pc record.Word, function string) bool {
		return slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return s.Name == function && uint64(pc)-s.Value < s.Size })
	}
	for _, s := range r.Samples {
		if len(s.Truth) > len(functions) && slices.EqualFunc(s.Truth[:len(functions)], functions, liesIn) {
			return s
		}
	}
	t.Fatalf("no sample has the stack %v", functions)
	return record.Sample{}
}

func TestFailedCommandIsReported(t *testing.T) {
	testenv.Host(t)
	testenv.Tool(t, "gcc")
	s := programsRun{recorder: &recorder{dir: t.TempDir(), list: &programList{}}, out: &strings.Builder{}}
	err := s.measure([]program{
		{name: "fails", target: testenv.Targets[0], every: 1, command: "echo no such input >&2; false"},
		{name: "forgets", target: testenv.Targets[0], every: 1, command: "true"},
	})
	for _, want := range []string{"x86-64-fails: ", "no such input", "x86-64-forgets: the command recorded nothing"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error lacks %q: %v", want, err)
		}
	}
}

//go:build linux

package main

import (
	"bytes"
	"debug/elf"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/pprof/profile"
)

// profiledFiles are programs as they run, since pprof takes no debug file alone.
var profiledFiles = []string{"/usr/bin/python3.11d", "/lib/x86_64-linux-gnu/libc.so.6", "/usr/lib/x86_64-linux-gnu/debug/libstdc++.so.6"}

// compareOnProfiles times "unspool symbolize" against pprof with llvm-symbolizer, and
// reports whether they give the same lines.
func compareOnProfiles(dir string, files []string, rounds int) (agree bool) {
	if len(files) == 0 {
		files = profiledFiles
	}
	pprof := filepath.Join(dir, "pprof")
	run("", "go", "build", "-o", pprof, "github.com/google/pprof")
	llvm, err := exec.LookPath("llvm-symbolizer-19")
	check(err)
	check(os.Symlink(llvm, filepath.Join(dir, "llvm-symbolizer")))
	ours, theirs := filepath.Join(dir, "ours.pb.gz"), filepath.Join(dir, "theirs.pb.gz")
	field := []contender{
		{name: "unspool", argv: []string{buildUnspool(dir), "symbolize", "-o", ours}},
		{name: "pprof", argv: []string{pprof, "-symbolize=local", "-tools=llvm-symbolizer:" + dir, "-proto", "-output", theirs}},
	}

	agree = true
	fmt.Printf("%-9s %-8s %10s %10s %9s %9s %9s\n", "locations", "tool", "CPU ms", "wall ms", "peak MiB", "CPU/ours", "wall/ours")
	for _, perFile := range []int{1000, 10_000} {
		bare := filepath.Join(dir, "bare.pb.gz")
		var encoded bytes.Buffer
		check(bareProfile(files, perFile).Write(&encoded))
		check(os.WriteFile(bare, encoded.Bytes(), 0o600))
		race(dir, bare, fmt.Sprint(perFile*len(files)), nil, slices.Clone(field), rounds)

		got, want := linesByAddress(ours), linesByAddress(theirs)
		same := 0
		for addr, lines := range want {
			if got[addr] == lines {
				same++
			}
		}
		fmt.Printf("The chain of file:line is the same at %d of the %d addresses that pprof has lines for.\n", same, len(want))
		agree = agree && same == len(want) && same > 0
	}
	fmt.Println("\nTarget: 5x pprof.")
	return agree
}

// bareProfile returns a profile with no names, which has perFile locations in each file.
// It has a sample of 16 frames for every two locations.
func bareProfile(files []string, perFile int) *profile.Profile {
	p := &profile.Profile{
		SampleType: []*profile.ValueType{{Type: "samples", Unit: "count"}},
		PeriodType: &profile.ValueType{Type: "cpu", Unit: "nanoseconds"},
	}
	for i, file := range files {
		m, bias := mappingOf(file, uint64(i+1)<<40)
		m.ID = uint64(i + 1)
		p.Mapping = append(p.Mapping, m)
		withSymbols := file
		if strings.HasSuffix(file, "/libc.so.6") {
			withSymbols = debugFileOf(file)
		}
		for _, addr := range sample(withSymbols, perFile) {
			p.Location = append(p.Location, &profile.Location{ID: uint64(len(p.Location) + 1), Mapping: m, Address: addr + bias})
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for pair := range slices.Chunk(p.Location, 2) {
		stack := slices.Clone(pair)
		for len(stack) < 16 {
			stack = append(stack, p.Location[random.IntN(len(p.Location))])
		}
		p.Sample = append(p.Sample, &profile.Sample{Location: stack, Value: []int64{1}})
	}
	return p
}

// mappingOf maps a file's code as the kernel would, at base if it can be moved.
func mappingOf(path string, base uint64) (m *profile.Mapping, bias uint64) {
	f, err := elf.Open(path)
	check(err)
	check(f.Close())
	if f.Type == elf.ET_DYN {
		bias = base
	}
	const pageMask = 4095
	i := slices.IndexFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_LOAD && p.Flags&elf.PF_X != 0 })
	code := f.Progs[i]
	return &profile.Mapping{
		File:   path,
		Start:  (bias + code.Vaddr) &^ pageMask,
		Limit:  (bias + code.Vaddr + code.Memsz + pageMask) &^ pageMask,
		Offset: code.Off &^ pageMask,
	}, bias
}

// linesByAddress returns the chain of file:line at each address of a profile that has one.
func linesByAddress(path string) map[uint64]string {
	data, err := os.ReadFile(path)
	check(err)
	p, err := profile.ParseData(data)
	check(err)
	chains := map[uint64]string{}
	for _, l := range p.Location {
		if !slices.ContainsFunc(l.Line, func(line profile.Line) bool { return line.Line != 0 }) {
			continue
		}
		var chain strings.Builder
		for _, line := range l.Line {
			fmt.Fprintf(&chain, "%s:%d ", filepath.Base(line.Function.Filename), line.Line)
		}
		chains[l.Address] = chain.String()
	}
	return chains
}

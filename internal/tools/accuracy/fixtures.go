package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/internal/testing/truth"
	"example.com/unspool/internal/testing/truth/record"
	"example.com/unspool/machine"
)

var freestanding = []string{
	"-static", "-nostdlib", "-ffreestanding", "-fno-pie", "-fno-stack-protector", "-fasynchronous-unwind-tables",
	"-fno-ident", "-Wl,--build-id=none,--eh-frame-hdr,-z,max-page-size=4096,-z,noseparate-code",
}

var fixtureBuilds = []build{
	{"gcc", false, []string{"-O2", "-fomit-frame-pointer", "-fstack-clash-protection"}},
	{"small", false, []string{"-Os"}},
	{"outlined", true, []string{"-Oz", "-fuse-ld=lld"}}, // moves common code to functions that keep to no ABI
	{"clang", true, []string{"-O2", "-fuse-ld=lld"}},
}

// fixtureFlags holds what only one architecture has, by build.
var fixtureFlags = map[machine.Arch]map[string][]string{
	machine.AMD64:   {"gcc": {"-fcf-protection"}},
	machine.ARM64:   {"gcc": {"-mbranch-protection=standard", "--param=stack-clash-protection-guard-size=12"}},
	machine.RISCV64: {"small": {"-msave-restore"}},
}

func fixturesCommand([]string) error {
	if err := os.MkdirAll("data", 0o755); err != nil {
		return err
	}
	for _, target := range testenv.Targets {
		for _, b := range fixtureBuilds {
			if err := makeFixture(target, b); err != nil {
				return err
			}
		}
	}
	return nil
}

func makeFixture(target testenv.Target, b build) error {
	name := fmt.Sprintf("%v-%s", target.Arch, b.name)
	program := filepath.Join("data", name)
	sources := []string{"-o", program, "src/start.S", "src/frames.c"}
	argv := slices.Concat(compiler(target, b.clang, false), freestanding, b.flags, fixtureFlags[target.Arch][b.name], sources)
	if err := run(argv...); err != nil {
		return err
	}
	// The names of the compiler's temporary files are symbols too.
	if err := run(target.Triple+"-strip", "--strip-debug", program); err != nil {
		return err
	}
	r, err := record.Run(program, "")
	if err != nil {
		return err
	}
	for i, m := range r.Mappings {
		if m.Path != "" {
			r.Mappings[i].Path = name
		}
	}
	return truth.Save(program+truth.Suffix, r)
}

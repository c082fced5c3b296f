package main

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/internal/testing/truth"
	"example.com/unspool/internal/testing/truth/record"
)

// A build is one way to compile a workload.
type build struct {
	name  string
	clang bool
	flags []string
}

// A static program registers its unwind tables, and sorts them on the first throw
// for millions of steps. With the registry undefined, libgcc searches .eh_frame_hdr.
const noFrameRegistry = "-Wl,--eh-frame-hdr,--wrap=__register_frame_info,--wrap=__deregister_frame_info"

var (
	dynamic = []string{"-fPIE", "-pie", "-Wl,-z,lazy"}
	builds  = []build{
		{"gcc", false, dynamic},
		{"clang", true, dynamic},
		{"static", false, []string{"-static", noFrameRegistry}},
	}
)

// A stepsRun is one run of "accuracy steps".
type stepsRun struct {
	dir       string
	misses    int // how many to list for each recording
	totals    [truth.NumVariants]truth.Score
	offTarget error // one for each recording and variant that missed its target
}

func stepsCommand(args []string) error {
	var s stepsRun
	flags := flag.NewFlagSet("accuracy steps", flag.ExitOnError)
	arch := flags.String("arch", "", "only this `architecture`")
	keep := flags.String("keep", "", "keep programs and recordings in this `directory`, and use those already there")
	flags.IntVar(&s.misses, "misses", 0, "list this `number` of each recording's misses")
	_ = flags.Parse(args) // exits on error
	sources := flags.Args()
	if len(sources) == 0 {
		sources, _ = filepath.Glob("internal/testing/truth/testdata/workloads/*") // the pattern is valid
		if sources == nil {
			return errors.New("no workloads: run this from the module's root")
		}
	}
	return inDirectory(*keep, func(dir string) error {
		s.dir = dir
		for _, target := range testenv.Targets {
			if *arch == "" || *arch == target.Arch.String() {
				if err := s.measure(target, sources); err != nil {
					return err
				}
			}
		}
		return s.offTarget
	})
}

func (s *stepsRun) measure(target testenv.Target, sources []string) error {
	clear(s.totals[:])
	for _, source := range sources {
		for _, b := range builds {
			name := fmt.Sprintf("%v-%s-%s", target.Arch, b.name, strings.TrimSuffix(filepath.Base(source), filepath.Ext(source)))
			r, err := loadOrRecord(filepath.Join(s.dir, name), target, b, source)
			if err != nil {
				return err
			}
			for v := range truth.NumVariants {
				if err := s.grade(name, r, v); err != nil {
					return fmt.Errorf("%s: %w", name, err)
				}
			}
		}
	}
	for v := range truth.NumVariants {
		printScore(os.Stdout, target.Arch.String()+" in all", v, &s.totals[v], 0)
	}
	return nil
}

func (s *stepsRun) grade(name string, r *record.Recording, v truth.Variant) error {
	score, err := truth.Grade(r, s.dir, v)
	if err != nil {
		return err
	}
	printScore(os.Stdout, name, v, score, s.misses)
	s.totals[v].Add(score)
	if !score.Meets(v) {
		s.offTarget = errors.Join(s.offTarget, fmt.Errorf("%s, %v: off target", name, v))
	}
	return nil
}

// loadOrRecord loads a program's recording, or builds the program and makes one.
func loadOrRecord(program string, target testenv.Target, b build, source string) (*record.Recording, error) {
	if r, err := truth.Load(program + truth.Suffix); !errors.Is(err, fs.ErrNotExist) {
		return r, err
	}
	own, err := flagsIn(source, target)
	if err != nil {
		return nil, err
	}
	argv := slices.Concat(compiler(target, b.clang, filepath.Ext(source) != ".c"),
		[]string{"-O2", "-fomit-frame-pointer", "-fasynchronous-unwind-tables"}, own, b.flags, []string{"-o", program, source, "-lm"})
	if err := run(argv...); err != nil {
		return nil, err
	}
	r, err := record.Run(program, target.Sysroot)
	if err != nil {
		return nil, err
	}
	return r, truth.Save(program+truth.Suffix, r)
}

func compiler(target testenv.Target, clang, cxx bool) []string {
	switch {
	case clang && cxx:
		return []string{"clang++-19", "--target=" + target.Triple, "-std=c++17"}
	case clang:
		return []string{"clang-19", "--target=" + target.Triple}
	case cxx:
		return []string{target.Triple + "-g++", "-std=c++17"}
	}
	return []string{target.Triple + "-gcc"}
}

// flagsIn returns the flags on a source's "// flags:" and "// flags-ARCH:" lines.
func flagsIn(source string, target testenv.Target) (flags []string, err error) {
	text, err := os.ReadFile(source)
	for line := range strings.Lines(string(text)) {
		if key, rest, _ := strings.Cut(line, ":"); key == "// flags" || key == "// flags-"+target.Arch.String() {
			flags = append(flags, strings.Fields(rest)...)
		}
	}
	return flags, err
}

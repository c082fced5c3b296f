package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/internal/testing/truth"
	"example.com/unspool/machine"
)

// The targets for real programs, as the least share of exact stacks in percent. No
// stack at all may be wrong.
const (
	minExactProgram  = 99.5  // for each program
	minExactShipped  = 99.99 // for each architecture, with the files as they are
	minExactStripped = 99.9  // and with less
)

// programVariants are the ways in which each recording is graded.
var programVariants = []truth.Variant{truth.AsCompiled, truth.NoTables, truth.Bare}

// A programsRun is one run of "accuracy programs".
type programsRun struct {
	recorder *recorder
	out      io.Writer
	variants []truth.Variant
	misses   int // how many to list for each recording
}

func programsCommand(args []string) error {
	s := programsRun{out: os.Stdout, variants: programVariants}
	flags := flag.NewFlagSet("accuracy programs", flag.ExitOnError)
	arch := flags.String("arch", "", "only this `architecture`")
	keep := flags.String("keep", "", "keep recordings and their files in this `directory`, and use those already there")
	listPath := flags.String("list", "internal/tools/accuracy/testdata/programs/programs.list", "the `file` that lists the programs")
	shipped := flags.Bool("shipped", false, "grade only with the files as they are")
	noFile := flags.Bool("nofile", false, "grade only with the code in memory and no files, which has no target")
	flags.IntVar(&s.misses, "misses", 0, "list this `number` of each recording's misses")
	_ = flags.Parse(args) // exits on error
	switch {
	case *shipped && *noFile:
		return errors.New("-shipped and -nofile exclude each other")
	case *shipped:
		s.variants = []truth.Variant{truth.AsCompiled}
	case *noFile:
		s.variants = []truth.Variant{truth.NoFile}
	}
	list, err := readProgramList(*listPath)
	if err != nil {
		return err
	}
	programs, err := list.choose(*arch, flags.Args())
	if err != nil {
		return err
	}
	return inDirectory(*keep, func(dir string) error {
		s.recorder = &recorder{dir: dir, list: list}
		return s.measure(programs)
	})
}

// measure grades every program that can be recorded. Its error names those that
// cannot, and each figure that is off target.
func (s *programsRun) measure(programs []program) error {
	var failures []error
	totals := map[machine.Arch]*[truth.NumVariants]truth.Score{}
	for _, p := range programs {
		scores, err := s.grade(p)
		if err != nil {
			failures = append(failures, fmt.Errorf("%v: %w", p, err))
			continue
		}
		if totals[p.target.Arch] == nil {
			totals[p.target.Arch] = new([truth.NumVariants]truth.Score)
		}
		for _, v := range s.variants {
			totals[p.target.Arch][v].Add(scores[v])
			failures = append(failures, checkTarget(p.String(), v, scores[v], minExactProgram))
		}
	}
	for _, target := range testenv.Targets {
		if totals[target.Arch] == nil {
			continue
		}
		for _, v := range s.variants {
			name, total := target.Arch.String()+" in all", &totals[target.Arch][v]
			printScore(s.out, name, v, total, 0)
			failures = append(failures, checkTarget(name, v, total, minExactTotal(v)))
		}
	}
	return errors.Join(failures...)
}

func (s *programsRun) grade(p program) (scores [truth.NumVariants]*truth.Score, err error) {
	r, err := s.recorder.loadOrRecord(p)
	if err != nil {
		return scores, err
	}
	for _, v := range s.variants {
		scores[v], err = truth.Grade(r, s.recorder.dir, v)
		if err != nil {
			return scores, err
		}
		printScore(s.out, p.String(), v, scores[v], s.misses)
	}
	return scores, nil
}

func minExactTotal(v truth.Variant) float64 {
	if v == truth.AsCompiled {
		return minExactShipped
	}
	return minExactStripped
}

// checkTarget returns an error if a score has a wrong stack, or too few exact ones.
func checkTarget(name string, v truth.Variant, score *truth.Score, minExact float64) error {
	if v == truth.NoFile {
		return nil
	}
	if score.Wrong > 0 {
		return fmt.Errorf("%s, %v: %d wrong", name, v, score.Wrong)
	}
	if exact := score.Percent(score.Exact); exact < minExact {
		return fmt.Errorf("%s, %v: %.3f%% exact, under %g%%", name, v, exact, minExact)
	}
	return nil
}

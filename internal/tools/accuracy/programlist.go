package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/unspool/internal/testing/testenv"
)

// A programList is a file such as testdata/programs/programs.list, which describes the format.
type programList struct {
	inputs   string   // the absolute path of the directory beside the list
	packages []string // what $ROOT holds
	programs []program
}

// A program is one command to record, on one architecture.
type program struct {
	name    string
	target  testenv.Target
	every   int // one address in so many is sampled
	command string
}

func (p program) String() string { return fmt.Sprintf("%v-%s", p.target.Arch, p.name) }

var programLine = regexp.MustCompile(`^([\w.+-]+)\s+(\S+)\s+([1-9]\d*)\s+(.+)$`)

func readProgramList(path string) (*programList, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	inputs, err := filepath.Abs(filepath.Join(filepath.Dir(path), "inputs"))
	if err != nil {
		return nil, err
	}
	list := &programList{inputs: inputs}
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		if err := list.addLine(strings.TrimSpace(line)); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, i+1, err)
		}
	}
	return list, nil
}

func (l *programList) addLine(line string) error {
	if line == "" || strings.HasPrefix(line, "#") {
		return nil
	}
	if packages, ok := strings.CutPrefix(line, "root:"); ok {
		l.packages = append(l.packages, strings.Fields(packages)...)
		return nil
	}
	fields := programLine.FindStringSubmatch(line)
	if fields == nil {
		return fmt.Errorf("%q is not NAME ARCHITECTURES EVERY COMMAND", line)
	}
	every, err := strconv.Atoi(fields[3])
	if err != nil {
		return err
	}
	for arch := range strings.SplitSeq(fields[2], ",") {
		i := slices.IndexFunc(testenv.Targets, func(t testenv.Target) bool { return t.Arch.String() == arch })
		if i < 0 {
			return fmt.Errorf("unknown architecture %q", arch)
		}
		l.programs = append(l.programs, program{name: fields[1], target: testenv.Targets[i], every: every, command: fields[4]})
	}
	return nil
}

// choose returns the programs of an architecture that have one of the names. Either
// may be empty, and then stands for all.
func (l *programList) choose(arch string, names []string) ([]program, error) {
	var chosen []program
	for _, p := range l.programs {
		hasArch := arch == "" || arch == p.target.Arch.String()
		hasName := len(names) == 0 || slices.Contains(names, p.name)
		if hasArch && hasName {
			chosen = append(chosen, p)
		}
	}
	for _, name := range names {
		if !slices.ContainsFunc(chosen, func(p program) bool { return p.name == name }) {
			return nil, fmt.Errorf("the list has no program %q to run", name)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("the list has no program for the architecture %q", arch)
	}
	return chosen, nil
}

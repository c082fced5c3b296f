package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"example.com/unspool/doctor"
	"example.com/unspool/internal/base/plural"
	"example.com/unspool/internal/output/doctorout"
	"example.com/unspool/internal/source/perf"
)

// errFound gives the exit status exitFound.
var errFound = errors.New("--fail-on")

// A problemList is the value of --fail-on.
type problemList []doctor.Problem

func (l *problemList) String() string { return "" }
func (l *problemList) Type() string   { return "LIST" }

func (l *problemList) Set(list string) error {
	for name := range strings.SplitSeq(list, ",") {
		problem, err := doctor.ParseProblem(strings.TrimSpace(name))
		if err != nil {
			return err
		}
		*l = append(*l, problem)
	}
	return nil
}

// namesManyFiles reports whether the arguments are several paths, or a folder that
// is no recording.
func namesManyFiles(flags *pflag.FlagSet) bool {
	if flags.Changed("pid") || flags.Changed("stack-bytes") {
		return false
	}
	if flags.NArg() != 1 {
		return flags.NArg() > 1
	}
	info, err := os.Stat(flags.Arg(0))
	return err == nil && info.IsDir() && !perf.IsDirectory(flags.Arg(0))
}

// examineFiles examines programs, libraries and folders of them.
func (c *doctorCommand) examineFiles(paths []string) error {
	for _, path := range paths {
		if path == "-" || perf.IsDirectory(path) {
			return usagef("%s is a capture, and those are read one at a time (name the program with --exe)", path)
		}
	}
	c.in.checkDebugDirs(c.env)
	c.warnOfCaptureFlags(paths[0])
	inputs := c.in.files(c.env)
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			inputs = append(inputs, info)
		}
	}
	inventory, unchecked := c.takeInventory(paths)
	wasExamined := func(m doctor.Module) bool { return m.Err == nil }
	if !slices.ContainsFunc(inventory.Modules, wasExamined) {
		return c.judge(inventory, unchecked) // there is nothing to report but the errors
	}
	out, err := createOutput(c.env, c.to.path, 0o666, inputs)
	if err != nil {
		return err
	}
	if c.json {
		err = doctorout.InventoryJSON(out, inventory)
	} else {
		err = doctorout.InventoryText(out, inventory, wantsColor(out))
	}
	if err := unlessClosedPipe(out.finish(err)); err != nil {
		return err
	}
	return c.judge(inventory, unchecked)
}

func (c *doctorCommand) takeInventory(paths []string) (*doctor.Inventory, error) {
	store := c.in.newStore()
	defer closeStore(store, c.env.warn)
	return doctor.ExamineFiles(paths, store, &doctor.Options{Prepare: newPreparer(c.env, func() {})})
}

// unlessClosedPipe keeps "doctor --fail-on ... | head" from passing a check that failed.
func unlessClosedPipe(err error) error {
	if isClosedPipe(err) {
		return nil
	}
	return err
}

// judge returns the outcome of examining files. What could not be checked is an error,
// unless --fail-on names its problem and so makes it a finding like any other.
func (c *doctorCommand) judge(inventory *doctor.Inventory, unchecked error) error {
	found := c.failIfAny(inventory.Find(c.failOn...))
	for _, m := range inventory.Modules {
		if m.Err != nil && !slices.Contains(c.failOn, m.Findings[0].Problem) {
			return unchecked
		}
	}
	return found
}

// failIfAny prints the findings that --fail-on names, so that a build's log has them
// wherever the report went.
func (c *doctorCommand) failIfAny(found []doctor.Finding) error {
	if len(found) == 0 {
		return nil
	}
	for _, f := range found {
		line := fmt.Sprintf("%s: %s", f.Problem, f.Detail)
		if f.Module != "" {
			line = f.Module + ": " + line
		}
		fmt.Fprintf(c.env.stderr, "unspool: %s\n", oneLine(line))
	}
	return fmt.Errorf("%w: %s", errFound, plural.Count(len(found), "finding"))
}

package doctor

import (
	"fmt"
	"slices"
	"strings"
)

// allProblems has every Problem. A test holds it to the constants.
var allProblems = []Problem{
	NoFramePointers, NoUnwindTables, BadUnwindTables, NoSymbols, NoLines,
	MissingFile, WrongFile, BadFile, BadDebugFile,
	NoJITSymbols, NoJITUnwinding, NoKernelSymbols, UnmappedCode, InterpretedFrames, PythonFrames, Goroutines,
	NoCallGraph, ShortStackCopy, OtherStack, MissingMemory, MissingRegisters, CorruptStack, FrameLimit, TooFewMethods,
}

// ParseProblem returns the Problem of that name. A check that takes its problems
// from a user should use it, because a mistyped one would never be found.
func ParseProblem(name string) (Problem, error) {
	if slices.Contains(allProblems, Problem(name)) {
		return Problem(name), nil
	}
	var names []string
	for _, p := range allProblems {
		names = append(names, string(p))
	}
	return "", fmt.Errorf("%q is not one of %s", name, strings.Join(names, ", "))
}

// Find returns the findings that are of one of the problems, in the order of Modules.
func (v *Inventory) Find(problems ...Problem) []Finding {
	var found []Finding
	for _, m := range v.Modules {
		for _, f := range m.Findings {
			if slices.Contains(problems, f.Problem) {
				found = append(found, f)
			}
		}
	}
	return found
}

// Find returns the findings that are of one of the problems: first the weakest
// links, and then what else is lacking in the modules that stacks enter.
func (r *Report) Find(problems ...Problem) []Finding {
	all := slices.Clone(r.Weakest)
	for _, m := range r.Modules {
		if m.Frames > 0 {
			all = append(all, m.Findings...)
		}
	}
	type key struct {
		problem Problem
		module  string
	}
	seen := map[key]bool{}
	var found []Finding
	for _, f := range all {
		k := key{f.Problem, f.Module}
		if slices.Contains(problems, f.Problem) && !seen[k] {
			seen[k] = true
			found = append(found, f)
		}
	}
	return found
}

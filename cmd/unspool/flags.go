package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"example.com/unspool/unwind"
)

// newFlags returns an empty set of flags for parseFlags.
func newFlags(name string) *pflag.FlagSet {
	flags := pflag.NewFlagSet(name, pflag.ContinueOnError)
	flags.SortFlags = false
	flags.SetOutput(io.Discard)
	flags.Usage = func() {}
	return flags
}

// parseFlags parses args. For --help it prints help and then the flags, and
// returns pflag.ErrHelp, which ends the command with status 0.
func parseFlags(env *environment, flags *pflag.FlagSet, help string, args []string) error {
	err := flags.Parse(args)
	switch {
	case err == nil:
		return nil
	case !errors.Is(err, pflag.ErrHelp):
		return usageError(err.Error())
	}
	if flags.HasFlags() {
		help += "\nFlags:\n" + describeFlags(flags)
	}
	if _, err := io.WriteString(env.stdout, help); err != nil {
		return err
	}
	return pflag.ErrHelp
}

// describeFlags lists flags within 80 columns. pflag's own list would put
// "[=true|false]" after every switch.
func describeFlags(flags *pflag.FlagSet) string {
	const indent, width = 25, 80
	var b strings.Builder
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		line := "      --" + f.Name
		if f.Shorthand != "" {
			line = "  -" + f.Shorthand + ", --" + f.Name
		}
		value, usage := pflag.UnquoteUsage(f)
		switch {
		case f.NoOptDefVal == "":
			line += " " + value
		case f.Value.Type() != "bool":
			line += "[=" + value + "]"
		}
		line = fmt.Sprintf("%-*s", indent, line+" ")
		for word := range strings.FieldsSeq(usage) {
			if len(line)+1+len(word) > width {
				b.WriteString(line + "\n")
				line = strings.Repeat(" ", indent)
			}
			line += " " + word
		}
		b.WriteString(line + "\n")
	})
	return b.String()
}

// A choice is a flag that takes one of a few words. The first is the default.
type choice struct {
	words []string
	index int
}

func newChoice(flags *pflag.FlagSet, name, usage string, words ...string) *choice {
	c := &choice{words: words}
	flags.Var(c, name, usage+": "+oneOf(append([]string{words[0] + " (the default)"}, words[1:]...)))
	return c
}

func (c *choice) String() string { return c.words[c.index] }
func (c *choice) Type() string   { return "WORD" }

func (c *choice) Set(word string) error {
	i := slices.Index(c.words, word)
	if i < 0 {
		return fmt.Errorf("want %s", oneOf(c.words))
	}
	c.index = i
	return nil
}

func oneOf(words []string) string {
	last := len(words) - 1
	return strings.Join(words[:last], ", ") + " or " + words[last]
}

// A methodList is the value of --methods.
type methodList []unwind.Method

// steppingMethods leaves out the two that give frames without a step.
var steppingMethods = methodList{
	unwind.Custom, unwind.Signal, unwind.GoTable, unwind.CFI,
	unwind.SFrame, unwind.Instructions, unwind.FramePointer,
}

func (l *methodList) names() (names []string) {
	for _, m := range *l {
		names = append(names, m.String())
	}
	return names
}

func (l *methodList) String() string { return strings.Join(l.names(), ",") }
func (l *methodList) Type() string   { return "LIST" }

func (l *methodList) Set(list string) error {
	for name := range strings.SplitSeq(list, ",") {
		method, err := unwind.ParseMethod(strings.TrimSpace(name))
		if err != nil {
			return fmt.Errorf("%q is not %s", name, oneOf(steppingMethods.names()))
		}
		*l = append(*l, method)
	}
	return nil
}

// unwindFlags are the flags that stack and doctor hand to the unwinder.
type unwindFlags struct{ unwind.Options }

func (u *unwindFlags) register(flags *pflag.FlagSet) {
	flags.Var((*methodList)(&u.Methods), "methods", "unwind only by these, comma-separated: "+strings.Join(steppingMethods.names(), ", "))
	flags.IntVar(&u.MaxFrames, "max-frames", 0, "end each stack after `N` frames")
}

func (u *unwindFlags) check(flags *pflag.FlagSet) error {
	if flags.Changed("max-frames") && u.MaxFrames < 1 {
		return usagef("--max-frames must be at least 1")
	}
	return nil
}

// outputFlags say where results go, and how much else is printed.
type outputFlags struct {
	path  string
	quiet bool
}

func (o *outputFlags) register(flags *pflag.FlagSet) {
	flags.StringVarP(&o.path, "output", "o", "", "write to `FILE`, whole or not at all")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "print no progress or summary, only warnings and errors")
}

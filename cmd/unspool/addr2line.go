package main

import (
	"strings"

	"github.com/spf13/pflag"

	"example.com/unspool/internal/addr2line"
)

const addr2lineHelp = `Usage: unspool addr2line [-aCfips] [-j SECTION] -e FILE [ADDRESS ...]

Resolves addresses to function, file and line, with the flags and the output of
GNU addr2line, for an ELF file of any of the three architectures. An ADDRESS is
hexadecimal, with or without 0x, or SYMBOL[+OFFSET]. With none, they are read
from standard input, one a line, and each is answered at once. An argument
@FILE stands for the arguments in FILE.

A link to unspool that is named addr2line runs this command.
`

// addr2lineFlags are the parsed flags of addr2line.
type addr2lineFlags struct {
	addr2line.Options
	searchFlags
	version bool
}

func runAddr2line(env *environment, args []string) error {
	args, err := addr2line.ExpandArguments(args)
	if err != nil {
		return err
	}
	opts, addresses, err := parseAddr2lineFlags(env, args)
	if err != nil {
		return err
	}
	if opts.version {
		return printVersion(env)
	}
	opts.Warn = env.warn
	opts.LongList = adviseHeap
	opts.Prepare = newPreparer(env, func() {})
	store := opts.newStore()
	defer closeStore(store, env.warn)
	translator, err := addr2line.New(env.stdout, store, &opts.Options)
	if err != nil {
		return err
	}
	if len(addresses) == 0 {
		return translator.AnswerInput(env.stdin)
	}
	return translator.AnswerArguments(addresses)
}

func parseAddr2lineFlags(env *environment, args []string) (*addr2lineFlags, []string, error) {
	var o addr2lineFlags
	flags := newFlags("addr2line")
	flags.StringVarP(&o.File, "exe", "e", "a.out", "the program, library, debug file, index or GSYM `FILE`")
	flags.BoolVarP(&o.Addresses, "addresses", "a", false, "print each address before its answer")
	flags.BoolVarP(&o.Functions, "functions", "f", false, "print function names")
	style := flags.StringP("demangle", "C", "", "demangle C++ and Rust names, unless `STYLE` is none")
	flags.Lookup("demangle").NoOptDefVal = "auto"
	flags.BoolVarP(&o.Inlines, "inlines", "i", false, "also print the functions that the code is inlined into")
	flags.BoolVarP(&o.Pretty, "pretty-print", "p", false, "print one line for each function")
	flags.BoolVarP(&o.BaseNames, "basenames", "s", false, "print file names without their directories")
	flags.StringVarP(&o.Section, "section", "j", "", "read offsets from the start of `SECTION`, not addresses")
	o.registerFiles(flags)
	o.registerDebugDirs(flags)
	flags.StringVar(&o.Sysroot, "sysroot", "", "look for the file and its debug files under `DIR`")
	flags.BoolVarP(&o.version, "version", "v", false, "print the version")
	// GNU's other flags are taken, and change nothing.
	flags.StringP("target", "b", "", "")
	flags.BoolP("recurse-limit", "R", false, "")
	flags.BoolP("no-recurse-limit", "r", false, "")
	flags.BoolVarP(&o.version, "Version", "V", false, "")
	help := flags.BoolP("help", "H", false, "")
	flags.VisitAll(func(f *pflag.Flag) { f.Hidden = f.Usage == "" })
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(completeFlag(name))
	})
	err := parseFlags(env, flags, addr2lineHelp, args)
	if err == nil && *help {
		err = parseFlags(env, flags, addr2lineHelp, []string{"-h"})
	}
	o.Demangle = *style != "" && *style != "none"
	return &o, flags.Args(), err
}

// longFlags lists GNU's long flags and then ours, so that a prefix which GNU takes
// means the same here. Those of one row are spellings of the first.
var longFlags = [][]string{
	{"addresses"}, {"basenames"}, {"demangle"}, {"exe"}, {"functions"}, {"inlines"}, {"pretty-print"},
	{"recurse-limit", "recursion-limit"}, {"no-recurse-limit", "no-recursion-limit"},
	{"section"}, {"target"}, {"help"}, {"version"},
	{"debug-dir"}, {"files"}, {"sysroot"}, {"Version"},
}

// completeFlag takes any prefix of a flag, as getopt_long does: scripts in the wild
// say --inline and --basename. No two of GNU's flags start with the same letter.
func completeFlag(prefix string) string {
	for _, spellings := range longFlags {
		for _, name := range spellings {
			if strings.HasPrefix(name, prefix) {
				return spellings[0]
			}
		}
	}
	return prefix
}

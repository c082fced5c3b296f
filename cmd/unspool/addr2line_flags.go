package main

import (
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

const addr2lineHelp = `Usage: unspool addr2line [-aCfips] [-j SECTION] -e FILE [ADDRESS ...]

Resolves addresses to function, file and line, with the flags and the output of
GNU addr2line, for an ELF file of any of the three architectures. An ADDRESS is
hexadecimal, with or without 0x, or SYMBOL[+OFFSET]. With none, they are read
from standard input, one a line, and each is answered at once.

A link to unspool that is named addr2line runs this command.
`

type addr2lineOptions struct {
	exe, section, demangle, sysroot                 string
	debugDirs                                       []string
	addresses, functions, inlines, pretty, baseName bool
	version                                         bool
}

func parseAddr2lineFlags(env *environment, args []string) (*addr2lineOptions, []string, error) {
	var o addr2lineOptions
	flags := newFlags("addr2line")
	flags.StringVarP(&o.exe, "exe", "e", "a.out", "the program, library or debug `FILE`")
	flags.BoolVarP(&o.addresses, "addresses", "a", false, "print each address before its answer")
	flags.BoolVarP(&o.functions, "functions", "f", false, "print function names")
	flags.StringVarP(&o.demangle, "demangle", "C", "", "demangle C++ and Rust names, unless `STYLE` is none")
	flags.Lookup("demangle").NoOptDefVal = "auto"
	flags.BoolVarP(&o.inlines, "inlines", "i", false, "also print the functions that the code is inlined into")
	flags.BoolVarP(&o.pretty, "pretty-print", "p", false, "print one line for each function")
	flags.BoolVarP(&o.baseName, "basenames", "s", false, "print file names without their folders")
	flags.StringVarP(&o.section, "section", "j", "", "read offsets from the start of `SECTION`, not addresses")
	flags.StringArrayVar(&o.debugDirs, "debug-dir", nil, "look for debug files in `DIR`, not /usr/lib/debug; may be repeated")
	flags.StringVar(&o.sysroot, "sysroot", "", "look for the file and its debug files under `DIR`")
	flags.BoolVarP(&o.version, "version", "v", false, "print the version")
	// GNU's other flags are taken, and change nothing.
	flags.StringP("target", "b", "", "")
	flags.BoolP("recurse-limit", "R", false, "")
	flags.BoolP("no-recurse-limit", "r", false, "")
	flags.BoolVarP(&o.version, "Version", "V", false, "")
	var long []string
	flags.VisitAll(func(f *pflag.Flag) {
		f.Hidden = f.Usage == ""
		long = append(long, f.Name)
	})
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(completeFlag(name, long))
	})
	err := parseFlags(env, flags, addr2lineHelp, args)
	return &o, flags.Args(), err
}

// completeFlag takes any prefix that fits one flag, as getopt_long does: scripts
// in the wild say --inline and --basename.
func completeFlag(prefix string, names []string) string {
	var matches []string
	for _, name := range names {
		if strings.HasPrefix(name, prefix) {
			matches = append(matches, name)
		}
	}
	if len(matches) == 1 {
		return matches[0]
	}
	return prefix
}

func (o *addr2lineOptions) demangles() bool { return o.demangle != "" && o.demangle != "none" }

// splitOffset splits NAME+OFFSET, with the offset in C's notation. The kernel's
// NAME+OFFSET/SIZE is taken too.
func splitOffset(question []byte) (name string, offset uint64) {
	name = string(question)
	plus := strings.LastIndexByte(name, '+')
	if plus < 0 {
		return name, 0
	}
	number, _, _ := strings.Cut(name[plus+1:], "/")
	offset, err := strconv.ParseUint(strings.TrimSpace(number), 0, 64)
	if err != nil { // operator+
		return name, 0
	}
	return strings.TrimSpace(name[:plus]), offset
}

package main

import (
	"example.com/unspool/internal/base/textio"
	"example.com/unspool/internal/output/cfiout"
)

const cfiHelp = `Usage: unspool cfi [flags] FILE [ADDRESS]

Prints the call frame information of an ELF file, from .eh_frame and from
.debug_frame (also its debug file's), or only the row for one ELF address,
which is hexadecimal.

A row gives the first address that it holds for, the canonical frame address
(cfa), and where the caller's registers and the return address (ra) are.
[x] is the memory at x.
`

func runCFI(env *environment, args []string) error {
	flags := newFlags("cfi")
	var search searchFlags
	search.registerFiles(flags)
	search.registerDebugDirs(flags)
	if err := parseFlags(env, flags, cfiHelp, args); err != nil {
		return err
	}
	if flags.NArg() < 1 || flags.NArg() > 2 {
		return usagef("cfi takes a file, and may take one address")
	}
	store := search.newStore()
	defer closeStore(store, env.warn)
	opts := cfiout.Options{Path: flags.Arg(0), Store: store, Warn: env.warn}
	if flags.NArg() == 2 {
		opts.Addr, opts.OneRow = textio.ParseHex([]byte(flags.Arg(1)))
		if !opts.OneRow {
			return usagef("%q is not a hexadecimal address", flags.Arg(1))
		}
	}
	return cfiout.Print(env.stdout, opts)
}

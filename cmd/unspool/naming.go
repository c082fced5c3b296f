package main

import (
	"github.com/spf13/pflag"

	"example.com/unspool"
	"example.com/unspool/symbol"
)

// namingFlags are the flags of stack and record that say how frames are named.
type namingFlags struct{ style *choice }

func (n *namingFlags) register(flags *pflag.FlagSet, opts *unspool.Options) {
	flags.BoolVar(&opts.NoSymbols, "no-symbols", false, "print addresses only")
	flags.BoolVar(&opts.Symbols.NoLines, "no-lines", false, "print names without lines or inlined calls; DWARF is not read")
	flags.BoolVar(&opts.TailCalls, "tail-calls", false, "also the functions left by a tail call, where DWARF leaves no doubt")
	n.style = newChoice(flags, "names", "C++ and Rust names", "full", "short", "mangled")
}

// apply completes opts once the flags have been parsed.
func (n *namingFlags) apply(opts *unspool.Options) {
	opts.Symbols.Names = []symbol.Names{symbol.Full, symbol.Short, symbol.Mangled}[n.style.index]
}

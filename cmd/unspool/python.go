package main

import "github.com/spf13/pflag"

func (in *inputFlags) registerPython(flags *pflag.FlagSet) {
	flags.BoolVar(&in.python, "python", false, "also Python's frames, in their places among the native ones")
}

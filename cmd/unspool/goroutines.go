package main

import "github.com/spf13/pflag"

func (in *inputFlags) registerGoroutines(flags *pflag.FlagSet) {
	flags.BoolVar(&in.goroutines, "goroutines", false, "also each goroutine of a Go program, from a core or a process")
}

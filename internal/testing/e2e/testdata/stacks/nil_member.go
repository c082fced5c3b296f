package main

import "runtime/debug"

type triple struct{ a, b, c int }

//go:noinline
func last(p *triple) int { return p.c }

func main() {
	debug.SetTraceback("crash")
	println(last(nil))
}

package main

// static void store(void) { *(volatile int *)24 = 1; }
import "C"

import "runtime/debug"

func main() {
	debug.SetTraceback("crash")
	C.store()
}

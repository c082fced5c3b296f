package main

import "C"

// Report is the way into the program when it is built as a C library.
//
//export Report
func Report() { report() }

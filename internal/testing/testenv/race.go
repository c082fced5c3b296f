//go:build race

package testenv

// Race reports whether the race detector is on, under which counts of allocations mean nothing.
const Race = true

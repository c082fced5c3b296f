package testenv

import (
	"flag"
	"testing"
	"time"
)

// patience is how long Eventually waits. It is reached only by a test that fails,
// so it can be long enough for the busiest machine.
const patience = 2 * time.Minute

// Eventually calls done until that returns true, and reports false if it never
// does. A test that must wait for something uses this in place of a fixed sleep.
func Eventually(done func() bool) bool {
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// SeedRapid makes pgregory.net/rapid draw the same cases in every run, where it
// would otherwise take a random seed. The flag -rapid.seed still chooses others.
func SeedRapid(t testing.TB) {
	t.Helper()
	const name = "rapid.seed"
	if seed := flag.Lookup(name); seed != nil && seed.Value.String() != "0" {
		return
	}
	if err := flag.Set(name, "1"); err != nil {
		t.Fatal(err)
	}
}

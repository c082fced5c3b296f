package unwind

// A crossing is a place where the Go runtime changes stacks, which no
// frame.Rule can describe. Zero is none.
type crossing uint8

// goTableRule fills r for Go code. See tableMethods.
func goTableRule(*site, *rule) (bool, error) { return false, nil }

// cross leaves a frame whose rule has a crossing, with all registers at hand. It
// ends in w.enter, w.apply or w.stop.
func (w *walker) cross(*rule) bool { return w.stop(OtherStack, 0, nil) }

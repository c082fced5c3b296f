package record

// An arm64 store-exclusive always fails when stepped, because the trap clears
// the monitor, so its retry loop would never end. The stepper steps such a loop
// once, which samples it, and lets the retry run freely.

// maxRetrySteps bounds the way from a failed store back to its load.
const maxRetrySteps = 8

// A failedStore is the latest store-exclusive that was stepped.
type failedStore struct {
	next Word // the instruction after it
	step int
}

// retriedBy reports whether a load-exclusive starts the store's retry.
func (f failedStore) retriedBy(load Word, step int) bool {
	return load < f.next && step-f.step <= maxRetrySteps
}

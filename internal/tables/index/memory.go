package index

import (
	"fmt"
	"sync/atomic"
)

// Names may share their bytes, so a small file could hold names of any total size.
// Real ones come to a few times the size of their file.
const (
	maxExpansion = 64
	freeBytes    = 16 << 20
)

var errExpansion = fmt.Errorf("its names exceed the limit of %d times its size", maxExpansion)

// A Memory accounts for the names that are copied out of one file.
type Memory struct {
	left   atomic.Int64
	charge func(bytes int64)
}

// Init sets the limit for a file of the given size. Charge is told of each copy.
func (m *Memory) Init(fileSize int, charge func(bytes int64)) {
	m.left.Store(freeBytes + maxExpansion*int64(fileSize))
	m.charge = charge
}

// Take accounts for a name of so many bytes, and fails once there have been too many.
func (m *Memory) Take(bytes int) error {
	if m.left.Add(-int64(bytes)) < 0 {
		return errExpansion
	}
	const overhead = 96 // a Function, and the pointer to it
	m.charge(int64(bytes) + overhead)
	return nil
}

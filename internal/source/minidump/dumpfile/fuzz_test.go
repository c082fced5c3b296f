package dumpfile

import (
	"bytes"
	"testing"
)

// The seeds in testdata are dumps of the fixtures, as the tests of package minidump
// build them. This target links little else, and so runs many times as fast as theirs.
func FuzzRead(f *testing.F) {
	f.Fuzz(func(t *testing.T, data []byte) {
		dump, err := Read(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			return
		}
		if dump.Arch == 0 || len(dump.Threads) == 0 {
			t.Errorf("%d threads of %v, and no error", len(dump.Threads), dump.Arch)
		}
		var end uint64
		for _, r := range dump.From(0) {
			if r.Start < end || r.End <= r.Start {
				t.Errorf("the range %+v comes after %#x", r, end)
			}
			end = r.End
			var last [1]byte
			if _, err := dump.ReadMemory(last[:], r.End-1); err != nil {
				t.Errorf("the end of the range %+v: %v", r, err)
			}
		}
	})
}

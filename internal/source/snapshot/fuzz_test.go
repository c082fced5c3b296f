package snapshot_test

import (
	"testing"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/capturetest"
	"example.com/unspool/internal/testing/testenv"
)

func FuzzSnapshot(f *testing.F) {
	for _, target := range testenv.Targets {
		f.Add(capturetest.Contents(f, testbins.Get(f, target.Arch, "calls-fp").Snapshot))
	}
	f.Add([]byte(everyKey))
	f.Add(capturetest.Compressed(f, "xz", []byte(everyKey)))
	f.Fuzz(capturetest.CheckRoundTrip)
}

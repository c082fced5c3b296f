package dwarfcfi

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"
)

// A wrong search would go unnoticed elsewhere, as find then falls back on its own index.
func TestBucketsLeaveTheSearchRight(t *testing.T) {
	const functions, start = 1000, -0x4000
	rng := rand.New(rand.NewPCG(1, 1))
	table := &Table{section: Section{Data: make([]byte, functions), Addr: 1 << 20, IndexAddr: 1 << 20}}
	var owners []int // of each byte of code
	for i := range functions {
		table.search = binary.LittleEndian.AppendUint32(table.search, uint32(start+len(owners)))
		table.search = binary.LittleEndian.AppendUint32(table.search, uint32(i))
		for range 1 + rng.IntN(1<<rng.IntN(10)) {
			owners = append(owners, i)
		}
	}
	for at, want := range owners {
		if got, _, ok := table.searchHeader(uint64(1<<20 + start + at)); !ok || got != want {
			t.Fatalf("byte %d is of function %d, but %d was found", at, want, got)
		}
	}
	if table.buckets.Load() == nil {
		t.Error("no buckets were made")
	}
}

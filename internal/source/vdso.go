package source

import (
	"bytes"
	"io"
	"os"
	"sync"

	"example.com/unspool/internal/source/procmaps"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

const (
	// VDSOName is the kernel's label for the library that it maps into every process.
	VDSOName = "[vdso]"
	// MaxVDSOSize is far above the two to four pages of a real one.
	MaxVDSOSize = 1 << 20
)

// VDSO returns the mapping of the vDSO that mem holds at [start, end).
func (in *Input) VDSO(mem machine.Memory, start, end uint64) module.Mapping {
	data := make([]byte, min(end-start, MaxVDSOSize))
	n, _ := mem.ReadMemory(data, start) // if nothing can be read, the mapping has no module
	return module.Mapping{Start: start, End: end, Name: VDSOName, Module: in.Image(VDSOName, data[:n])}
}

// OwnVDSO returns a copy of this process's vDSO, or nil.
var OwnVDSO = sync.OnceValue(func() []byte {
	maps, _ := os.ReadFile("/proc/self/maps")
	for row, err := range procmaps.Rows(bytes.NewReader(maps)) {
		if err == nil && row.Path == VDSOName {
			return readOwnMemory(row.Start, row.End)
		}
	}
	return nil
})

func readOwnMemory(start, end uint64) []byte {
	memory, err := os.Open("/proc/self/mem")
	if err != nil {
		return nil
	}
	defer func() { _ = memory.Close() }()
	data, _ := io.ReadAll(io.NewSectionReader(memory, int64(start), int64(end-start)))
	return data
}

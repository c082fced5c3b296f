package dwarfcfi

import (
	"encoding/binary"
	"testing"

	"example.com/unspool/machine"
)

func TestRowTellsOfAnEntryWithinItsOwn(t *testing.T) {
	const framesAddr = 0x100
	functions := []struct {
		start, size uint64
		overlapped  bool
	}{
		{0x1000, 0x100, true},
		{0x1080, 0x80, false}, // lies in the first, and ends where the last starts
		{0x1100, 0x10, false},
	}
	le := binary.LittleEndian
	// A CIE of version 1 with no augmentation, whose instruction is DW_CFA_def_cfa rsp, 8.
	frames := []byte{12, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, 16, cfaDefCFA, 7, 8}
	header := []byte{1, peUdata4, peUdata4, peDataRel | peSdata4}
	header = le.AppendUint32(header, framesAddr)
	header = le.AppendUint32(header, uint32(len(functions)))
	for _, f := range functions {
		header = le.AppendUint32(header, uint32(f.start))
		header = le.AppendUint32(header, uint32(framesAddr+len(frames)))
		frames = le.AppendUint32(frames, 20) // the length
		frames = le.AppendUint32(frames, uint32(len(frames)))
		frames = le.AppendUint64(frames, f.start)
		frames = le.AppendUint64(frames, f.size)
	}
	for name, index := range map[string][]byte{"the linker's index": header, "our own": nil} {
		table := New(Section{Arch: machine.AMD64, Data: frames, Addr: framesAddr, Index: index})
		for _, f := range functions {
			var row Row
			if err := table.Row(&row, f.start); err != nil || row.Overlapped != f.overlapped {
				t.Errorf("%s, at %#x: Overlapped is %v, with error %v", name, f.start, row.Overlapped, err)
			}
		}
	}
}

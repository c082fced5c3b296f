package snapshot

import (
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/source/snapshot/snapfile"
	"example.com/unspool/module"
)

// Version 1 repeats a whole process whenever it maps something, or takes turns with
// another, so a snapshot can grow as its mappings times its samples. Version 2 does
// not, but the first release cannot read it. So version 1 is written until the
// repeats pass freeRepeats plus repeatsPerSampleByte times the size of the samples.
const (
	freeRepeats          = 1 << 20
	repeatsPerSampleByte = 4
)

// A history holds the processes that have been written, so that a later one can be
// written as its changes. The zero history is empty.
type history struct {
	current writtenProcess // that of the last sample
	line    []byte         // the last process object

	slots    map[int]writtenProcess
	byPID    map[int]int // these two hold numbers of slots
	byFamily map[family]int
	lastNew  int // the slot that was last given to a new process; they go round

	repeatBytes, sampleBytes int64
	needsSlots               bool // version 2 is written from now on
}

// A family is the lowest mapping of a space, which the spaces that were made from
// that one share, as those of forked processes do.
type family *objfile.CodeRange[module.Mapping]

func familyOf(space *module.Space) family {
	for e := range bridge.RangesOf(space).All() {
		return e.Value
	}
	return nil
}

// slotFor returns the slot that a process has, or is to take from the oldest.
func (h *history) slotFor(pid int) int {
	if slot, ok := h.byPID[pid]; ok {
		return slot
	}
	return h.lastNew%snapfile.MaxSlot + 1
}

// relativeOf returns the process that is likely to differ least from the one with
// a key, or the zero value.
func (h *history) relativeOf(key processKey) writtenProcess {
	if slot, ok := h.byPID[key.pid]; ok {
		return h.slots[slot]
	}
	return h.slots[h.byFamily[familyOf(key.space)]]
}

// add notes that a process is written, with a sample of the given size.
func (h *history) add(p encodedProcess, sampleSize int) {
	h.sampleBytes += int64(sampleSize)
	if p.isRepeat {
		h.repeatBytes += int64(len(p.line))
	}
	if h.repeatBytes > freeRepeats+repeatsPerSampleByte*h.sampleBytes {
		h.needsSlots = true
	}
	if len(p.line) > 0 {
		h.line = p.line
	}
	if p.writtenProcess != h.current {
		h.current = p.writtenProcess
		h.fillSlot(p.writtenProcess)
	}
}

func (h *history) fillSlot(p writtenProcess) {
	if h.slots == nil {
		h.slots = map[int]writtenProcess{}
		h.byPID = map[int]int{}
		h.byFamily = map[family]int{}
	}
	if _, known := h.byPID[p.pid]; !known {
		h.lastNew = p.slot
	}
	if old, ok := h.slots[p.slot]; ok {
		delete(h.byPID, old.pid)
		if f := familyOf(old.space); h.byFamily[f] == p.slot {
			delete(h.byFamily, f)
		}
	}
	h.slots[p.slot] = p
	h.byPID[p.pid] = p.slot
	h.byFamily[familyOf(p.space)] = p.slot
}

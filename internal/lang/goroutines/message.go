package goroutines

import (
	"slices"
	"strings"
)

const (
	// maxText is how much is read of one string.
	maxText = 16 << 10
	// maxPanics bounds a chain of panics, each raised while the last was unwinding.
	maxPanics = 16
	// maxThrowFrame is several times the size of the frame of throw or fatal.
	maxThrowFrame = 512
)

// panicMessage returns what printpanics prints for the goroutine g, which has a frame
// at sp. By then the runtime has put the text of each error and Stringer in its place.
func (h *heap) panicMessage(g, sp uint64) string {
	// The register that gave g may have been put to other use.
	if sp <= h.word(g+h.g.stackLo) || sp > h.word(g+h.g.stackHi) {
		return ""
	}
	var newestFirst []uint64
	for p := h.word(g + h.g.panic); p != 0; p = h.word(p + h.panic.link) {
		if len(newestFirst) == maxPanics || slices.Contains(newestFirst, p) {
			break
		}
		newestFirst = append(newestFirst, p)
	}
	var lines []string
	isRepeat := false
	for _, p := range slices.Backward(newestFirst) {
		repanicked := h.panic.repanicked != 0 && h.flag(p+h.panic.repanicked)
		if !isRepeat && !h.flag(p+h.panic.goexit) {
			lines = append(lines, h.describePanic(p, repanicked))
		}
		isRepeat = repanicked
	}
	return strings.Join(lines, "\n\t")
}

func (h *heap) describePanic(p uint64, repanicked bool) string {
	text := "panic: " + h.describeValue(p+h.panic.arg)
	switch recovered := h.flag(p + h.panic.recovered); {
	case recovered && repanicked:
		return text + " [recovered, repanicked]"
	case recovered:
		return text + " [recovered]"
	}
	return text
}

// flag returns a bool, which is false if it cannot be read.
func (h *heap) flag(addr uint64) bool {
	var b [1]byte
	_, err := h.mem.ReadMemory(b[:], addr)
	return err == nil && b[0] != 0
}

// fatalMessage returns what the function throw or fatal has printed, from its frame
// between sp and top. The argument came in registers, and is long gone from there.
// But it was printed by a closure, which is still in the frame: the address of its code,
// and then what it captured. In later releases a pointer comes before the string.
func (h *heap) fatalMessage(function string, sp, top uint64) string {
	if top-sp > maxThrowFrame {
		return ""
	}
	for slot := sp; slot < top && top-slot >= wordSize; slot += wordSize {
		code := h.word(slot)
		if name, start := h.functionAt(code); start != code || name != function+".func1" {
			continue
		}
		for _, header := range []uint64{slot + wordSize, slot + 2*wordSize} {
			if text, ok := h.stringAt(header, maxText); ok && text != "" {
				return "fatal error: " + text
			}
		}
	}
	return ""
}

package rule

import (
	"cmp"
	"encoding/binary"

	"example.com/unspool/machine"
)

// Memory is what a rule reads: a copy of the stack first, then anything else.
// It is a machine.Memory, for one goroutine.
type Memory struct {
	Stack machine.Bytes
	Rest  machine.Memory // may be nil

	Failed   bool   // some read has failed since this was last cleared
	FailedAt uint64 // the first byte that the last such read did not get
	Err      error  // what Rest said when it was last read

	word [8]byte // a local buffer would escape through the interface
}

// Word reads the eight bytes at addr.
func (m *Memory) Word(addr uint64) (uint64, bool) {
	offset := addr - m.Stack.Addr
	size := uint64(len(m.Stack.Data))
	if offset < size && size-offset >= 8 {
		return binary.LittleEndian.Uint64(m.Stack.Data[offset:]), true
	}
	return m.sized(addr, 8)
}

// StackWord is like Word, but reads only the copy of the stack, and notes no failure.
func (m *Memory) StackWord(addr uint64) (uint64, bool) {
	offset := addr - m.Stack.Addr
	size := uint64(len(m.Stack.Data))
	if offset >= size || size-offset < 8 {
		return 0, false
	}
	return binary.LittleEndian.Uint64(m.Stack.Data[offset:]), true
}

// sized reads a number of at most eight bytes.
func (m *Memory) sized(addr uint64, size uint8) (uint64, bool) {
	m.word = [8]byte{}
	n, _ := m.ReadMemory(m.word[:size], addr)
	if n < int(size) {
		return 0, false
	}
	return binary.LittleEndian.Uint64(m.word[:]), true
}

// ReadMemory implements machine.Memory.
func (m *Memory) ReadMemory(p []byte, addr uint64) (int, error) {
	n, err := m.Stack.ReadMemory(p, addr)
	if err == nil {
		return n, nil
	}
	if m.Rest != nil {
		var more int
		more, m.Err = m.Rest.ReadMemory(p[n:], addr+uint64(n))
		n += min(max(more, 0), len(p)-n) // Rest is the user's, and may miscount.
		if n == len(p) {
			return n, nil
		}
		err = cmp.Or(m.Err, err)
	}
	m.Failed = true
	m.FailedAt = addr + uint64(n)
	return n, err
}

package machine

import "io"

// Memory reads the target's memory. It follows the contract of [io.ReaderAt],
// whose signed offset cannot name kernel addresses: a short read comes with an
// error.
type Memory interface {
	ReadMemory(p []byte, addr uint64) (n int, err error)
}

// Bytes is a Memory holding Data at Addr.
type Bytes struct {
	Addr uint64
	Data []byte
}

// ReadMemory copies from Data. The error is [io.EOF] if any of the bytes asked
// for lie outside it.
func (b *Bytes) ReadMemory(p []byte, addr uint64) (int, error) {
	n := 0
	if addr >= b.Addr && addr-b.Addr < uint64(len(b.Data)) {
		n = copy(p, b.Data[addr-b.Addr:])
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

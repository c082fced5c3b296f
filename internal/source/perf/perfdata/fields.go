package perfdata

import (
	"bytes"
	"encoding/binary"

	"example.com/unspool/internal/base/binread"
)

// readPID reads a process or thread ID, which is -1 where there is none.
func readPID(r *binread.Reader) int { return int(int32(r.U32())) }

// paddedString returns the text before the first NUL, if there is one.
func paddedString(b []byte) string {
	b, _, _ = bytes.Cut(b, []byte{0})
	return string(b)
}

// readArray consumes n elements of the given size, and returns a Reader of them.
func readArray(r *binread.Reader, n, size uint64) binread.Reader {
	return binread.New(arrayBytes(r, n, size))
}

// arrayBytes consumes n elements of the given size.
func arrayBytes(r *binread.Reader, n, size uint64) []byte {
	if n > uint64(r.Len())/size {
		r.Fail()
		return nil
	}
	return r.Bytes(n * size)
}

// appendWords appends the next n words of r to dst.
func appendWords(dst []uint64, r *binread.Reader, n uint64) []uint64 {
	for data := arrayBytes(r, n, wordSize); len(data) > 0; data = data[wordSize:] {
		dst = append(dst, binary.LittleEndian.Uint64(data))
	}
	return dst
}

package perfdata

import (
	"bytes"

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
	if n > uint64(r.Len())/size {
		r.Fail()
		return binread.Reader{}
	}
	return binread.New(r.Bytes(n * size))
}

// appendWords appends the next n words of r to dst.
func appendWords(dst []uint64, r *binread.Reader, n uint64) []uint64 {
	for a := readArray(r, n, wordSize); a.Len() > 0; {
		dst = append(dst, a.U64())
	}
	return dst
}

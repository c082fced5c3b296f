package inflate

import "encoding/binary"

// checksum returns the Adler-32 of data (RFC 1950, 8.2): a is 1 plus the sum of
// the bytes, and b is the sum of a's values after each byte. Package hash/adler32
// adds one byte at a time, which makes inflating a fifth slower.
func checksum(data []byte) uint32 {
	const modulus = 65521
	a, b := uint64(1), uint64(0)
	for len(data) > 0 {
		// Over a piece of this size b stays far below 1<<64.
		piece := data[:min(len(data), 1<<20)]
		data = data[len(piece):]
		for ; len(piece) >= chunkSize; piece = piece[chunkSize:] {
			sum, sumOfSums := sumChunk((*[chunkSize]byte)(piece))
			b += chunkSize*a + sumOfSums
			a += sum
		}
		for _, c := range piece {
			a += uint64(c)
			b += a
		}
		a %= modulus
		b %= modulus
	}
	return uint32(b<<16 | a)
}

// chunkSize is the most bytes, in a power of two, for which no lane of sumChunk
// overflows.
const chunkSize = 128

// sumChunk returns the sum of the bytes, and the sum of its values after each
// byte. It adds four bytes at a time, each in a 16-bit lane of a word.
func sumChunk(chunk *[chunkSize]byte) (sum, sumOfSums uint64) {
	const lowBytes, lowLanes = 0x00ff00ff00ff00ff, 0x0000ffff0000ffff
	// even and odd sum the bytes at those places in a word, and earlier sums what
	// both were before each word.
	var even, odd, earlier uint64
	add := func(offset int) {
		word := binary.LittleEndian.Uint64(chunk[offset:])
		earlier += even + odd
		even += word & lowBytes
		odd += word >> 8 & lowBytes
	}
	for i := 0; i < chunkSize; i += 32 {
		add(i)
		add(i + 8)
		add(i + 16)
		add(i + 24)
	}
	// Multiplying by a word of weights leaves the lanes' weighted sum in the top lane.
	sum = (even + odd) * 0x0001_0001_0001_0001 >> 48
	byPlace := even*0x0000_0002_0004_0006>>48 + odd*0x0001_0003_0005_0007>>48
	earlierSum := (earlier&lowLanes + earlier>>16&lowLanes) * 0x00000001_00000001 >> 32
	// A byte counts 8 times for each later word, and in its own 8 less its place.
	return sum, 8*earlierSum + 8*sum - byPlace
}

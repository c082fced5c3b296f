package inflate

import (
	"math/bits"
	"slices"
)

// An entry of a decoding table says what the Huffman code at the bottom of the
// bit buffer stands for.
//
//	bits 0-5    how many bits the code and its extra bits take
//	bits 8-11   how many the code takes; in a link, how many index the subtable
//	bits 12-15  flags
//	bits 16-31  a literal, the base of a length or distance, or where a subtable is
type entry uint32

// The layout of an entry.
const (
	totalBitsMask = 63
	codeBitsShift = 8
	codeBitsMask  = 15
	valueShift    = 16
)

// The flags of an entry. A length or a distance has none.
const (
	isLiteral entry = 1 << (12 + iota)
	isLink          // the code is longer than the table's index, and goes on in a subtable
	isEnd
	isInvalid
)

// newEntry returns the entry of a symbol whose code is followed by extraBits.
func newEntry(value, extraBits int) entry { return entry(value<<valueShift | extraBits) }

func (e entry) value() int { return int(e >> valueShift) }

// consume returns the bit buffer without e's code and extra bits. Subtracting
// the whole entry saves an instruction, and the mask removes what is too much.
func (e entry) consume(bits uint64, count uint) (uint64, uint) {
	return bits >> (e & totalBitsMask), (count - uint(e)) & totalBitsMask
}

// plusExtra returns a length or distance: its base, plus the bits after its code.
func (e entry) plusExtra(bits uint64) int {
	codeAndExtra := bits & (1<<(e&totalBitsMask) - 1)
	return e.value() + int(codeAndExtra>>(e>>codeBitsShift&codeBitsMask))
}

// follow returns the index to which a link leads, given the rest of the code.
func (e entry) follow(bits uint64) int {
	return e.value() + int(bits&(1<<(e>>codeBitsShift&codeBitsMask)-1))
}

const (
	maxCodeBits = 15

	// Codes of up to so many bits are decoded in one step, and longer ones
	// through a subtable.
	literalBits  = 11
	distanceBits = 8
	lengthBits   = 7

	literalSymbols  = 288
	distanceSymbols = 32
	lengthSymbols   = 19
	endOfBlock      = 256
)

// tables holds the codes of one block. In a complete code a subtable serves at
// least two symbols, which bounds their number.
type tables struct {
	literal  [1<<literalBits + literalSymbols/2<<(maxCodeBits-literalBits)]entry
	distance [1<<distanceBits + distanceSymbols/2<<(maxCodeBits-distanceBits)]entry
	fixed    bool // the tables hold the fixed codes, which need not be built again
}

// literalMeaning is the table of literals and lengths in RFC 1951, 3.2.5.
func literalMeaning(symbol int) entry {
	switch n := symbol - (endOfBlock + 1); {
	case symbol < endOfBlock:
		return newEntry(symbol, 0) | isLiteral
	case symbol == endOfBlock:
		return isEnd
	case n < 4:
		return newEntry(3+n, 0)
	case n < 28:
		extra := n/4 - 1
		return newEntry(3+(4+n%4)<<extra, extra)
	case n == 28:
		return newEntry(maxMatch, 0)
	}
	return isInvalid
}

// distanceMeaning is the table of distances in RFC 1951, 3.2.5.
func distanceMeaning(symbol int) entry {
	switch {
	case symbol < 2:
		return newEntry(1+symbol, 0)
	case symbol < 30:
		extra := symbol/2 - 1
		return newEntry(1+(2+symbol%2)<<extra, extra)
	}
	return isInvalid
}

// lengthMeaning leaves the symbols of the code length alphabet to readCodeLengths.
func lengthMeaning(symbol int) entry { return newEntry(symbol, 0) }

// firstCodes returns the smallest canonical code of each length, and the greatest
// length in use (RFC 1951, 3.2.2). It reports false unless the code is complete,
// has no symbol, or has a single symbol of one bit.
func firstCodes(lengths []uint8) (first [maxCodeBits + 2]int, longest int, ok bool) {
	var counts [maxCodeBits + 1]int
	for _, n := range lengths {
		counts[n]++
	}
	for n := 1; n <= maxCodeBits; n++ {
		first[n+1] = (first[n] + counts[n]) << 1
		if counts[n] > 0 {
			longest = n
		}
	}
	complete := first[maxCodeBits+1] == 2<<maxCodeBits
	trivial := longest <= 1 && counts[1] <= 1
	return first, longest, complete || trivial
}

// buildTable fills table with the canonical code that has the given lengths, and
// reports whether they make one. The root is indexed by rootBits bits of input,
// and the subtables for longer codes follow it.
func buildTable(table []entry, rootBits int, lengths []uint8, meaning func(int) entry) bool {
	nextCode, longest, ok := firstCodes(lengths)
	if !ok {
		return false
	}
	root := table[:1<<rootBits]
	for i := range root {
		root[i] = isInvalid
	}
	nextSubtable := len(root)
	for symbol, length := range lengths {
		n := int(length)
		if n == 0 {
			continue
		}
		// A code is packed from its most significant bit, so it arrives reversed.
		code := int(bits.Reverse16(uint16(nextCode[n])) >> (16 - n))
		nextCode[n]++
		e := meaning(symbol) + entry(n<<codeBitsShift|n)
		target := root
		if n > rootBits {
			subtableBits := longest - rootBits
			link := &root[code&(len(root)-1)]
			if *link&isLink == 0 {
				*link = entry(nextSubtable<<valueShift|subtableBits<<codeBitsShift) | isLink
				nextSubtable += 1 << subtableBits
			}
			target = table[link.value():][:1<<subtableBits]
			code >>= rootBits
			n -= rootBits
		}
		// The index bits above the code belong to whatever follows it.
		for i := code; i < len(target); i += 1 << n {
			target[i] = e
		}
	}
	return true
}

// use installs the codes with the given lengths, and reports whether they are valid.
func (t *tables) use(literals, distances []uint8) bool {
	t.fixed = false
	return buildTable(t.literal[:], literalBits, literals, literalMeaning) &&
		buildTable(t.distance[:], distanceBits, distances, distanceMeaning)
}

// useFixed installs the codes of RFC 1951, 3.2.6.
func (t *tables) useFixed() {
	if t.fixed {
		return
	}
	run := func(count int, length uint8) []uint8 { return slices.Repeat([]uint8{length}, count) }
	literals := slices.Concat(run(144, 8), run(112, 9), run(24, 7), run(8, 8))
	t.fixed = t.use(literals, run(distanceSymbols, 5))
}

// codeLengthOrder is the order in which a dynamic block lists the lengths of the
// code for code lengths.
var codeLengthOrder = [lengthSymbols]uint8{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15}

// readCodes reads the codes of a dynamic block (RFC 1951, 3.2.7). They are given
// by their lengths, which are compressed with a third code.
func (d *Decoder) readCodes() error {
	const maxLiterals, maxDistances = 286, 30
	literals := 257 + d.take(5) // HLIT
	distances := 1 + d.take(5)  // HDIST
	listed := 4 + d.take(4)     // HCLEN
	var lengthLengths [lengthSymbols]uint8
	for _, symbol := range codeLengthOrder[:listed] {
		lengthLengths[symbol] = uint8(d.take(3))
	}
	if literals > maxLiterals || distances > maxDistances {
		return errCorrupt
	}
	var table [1 << lengthBits]entry
	if !buildTable(table[:], lengthBits, lengthLengths[:], lengthMeaning) {
		return errCorrupt
	}
	var storage [literalSymbols + distanceSymbols]uint8
	lengths := storage[:literals+distances]
	if !d.readCodeLengths(lengths, &table) || !d.tables.use(lengths[:literals], lengths[literals:]) {
		return errCorrupt
	}
	return nil
}

// readCodeLengths fills lengths from runs that are coded with table, and reports
// whether they are valid and fit exactly.
func (d *Decoder) readCodeLengths(lengths []uint8, table *[1 << lengthBits]entry) bool {
	const repeatPrevious, shortZeroRun, longZeroRun = 16, 17, 18
	for filled := 0; filled < len(lengths); {
		e := table[d.peek()&(1<<lengthBits-1)]
		d.bits, d.count = e.consume(d.bits, d.count)
		if e&isInvalid != 0 {
			return false
		}
		length, times := uint8(0), 1
		switch symbol := e.value(); symbol {
		case repeatPrevious:
			if filled == 0 {
				return false
			}
			length = lengths[filled-1]
			times = 3 + d.take(2)
		case shortZeroRun:
			times = 3 + d.take(3)
		case longZeroRun:
			times = 11 + d.take(7)
		default:
			length = uint8(symbol)
		}
		if filled+times > len(lengths) {
			return false
		}
		for range times {
			lengths[filled] = length
			filled++
		}
	}
	return true
}

package inflate

import (
	"math/bits"
	"slices"
)

// An entry says what the code at the bottom of the bit buffer stands for.
//
//	bits 0-5    how many bits the code and its extra bits take
//	bits 8-11   how many the code takes; in a link, how many index the subtable
//	bits 12-15  flags
//	bits 16-31  a literal, the base of a length or distance, or where a subtable is
type entry uint32

const (
	isLiteral entry = 1 << (12 + iota)
	isLink
	isEnd
	isInvalid
)

func (e entry) value() int { return int(e >> 16) }

func (e entry) consume(bits uint64, count uint) (uint64, uint) {
	return bits >> (e & 63), (count - uint(e)) & 63
}

func (e entry) plusExtra(bits uint64) int { return e.value() + int(bits&(1<<(e&63)-1)>>(e>>8&15)) }

func (e entry) follow(bits uint64) int { return e.value() + int(bits&(1<<(e>>8&15)-1)) }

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
	fixed    bool
}

// literalMeaning and distanceMeaning are the tables of RFC 1951, 3.2.5.
func literalMeaning(symbol int) entry {
	switch n := symbol - (endOfBlock + 1); {
	case symbol < endOfBlock:
		return entry(symbol)<<16 | isLiteral
	case symbol == endOfBlock:
		return isEnd
	case n < 4:
		return entry(3+n) << 16
	case n < 28:
		extra := n/4 - 1
		return entry((3+(4+n%4)<<extra)<<16 | extra)
	case n == 28:
		return maxMatch << 16
	}
	return isInvalid
}

func distanceMeaning(symbol int) entry {
	switch {
	case symbol < 2:
		return entry(1+symbol) << 16
	case symbol < 30:
		extra := symbol/2 - 1
		return entry((1+(2+symbol%2)<<extra)<<16 | extra)
	}
	return isInvalid
}

func lengthMeaning(symbol int) entry { return entry(symbol) << 16 }

// build fills table with the canonical code that has the given lengths (3.2.2).
// The code must be complete, or else have no symbol or one of one bit.
func build(table []entry, tableBits int, lengths []uint8, meaning func(int) entry) bool {
	var counts, next [maxCodeBits + 2]int
	for _, n := range lengths {
		counts[n]++
	}
	longest := 0
	for n := 1; n <= maxCodeBits; n++ {
		next[n+1] = (next[n] + counts[n]) << 1
		if counts[n] > 0 {
			longest = n
		}
	}
	if complete := next[maxCodeBits+1] == 2<<maxCodeBits; !complete && (longest > 1 || counts[1] > 1) {
		return false
	}
	first, free := table[:1<<tableBits], 1<<tableBits
	for i := range first {
		first[i] = isInvalid
	}
	for symbol, length := range lengths {
		n := int(length)
		if n == 0 {
			continue
		}
		code := int(bits.Reverse16(uint16(next[n])) >> (16 - n))
		next[n]++
		e, part := meaning(symbol)+entry(n<<8|n), first
		if n > tableBits {
			link, subBits := &first[code&(len(first)-1)], longest-tableBits
			if *link&isLink == 0 {
				*link = entry(free<<16|subBits<<8) | isLink
				free += 1 << subBits
			}
			part, code, n = table[link.value():][:1<<subBits], code>>tableBits, n-tableBits
		}
		for i := code; i < len(part); i += 1 << n {
			part[i] = e
		}
	}
	return true
}

func (t *tables) use(literals, distances []uint8) bool {
	t.fixed = false
	return build(t.literal[:], literalBits, literals, literalMeaning) &&
		build(t.distance[:], distanceBits, distances, distanceMeaning)
}

// useFixed installs the codes of 3.2.6.
func (t *tables) useFixed() {
	if !t.fixed {
		of := func(count int, length uint8) []uint8 { return slices.Repeat([]uint8{length}, count) }
		t.fixed = t.use(slices.Concat(of(144, 8), of(112, 9), of(24, 7), of(8, 8)), of(distanceSymbols, 5))
	}
}

// readCodes reads the codes of a dynamic block (3.2.7).
func (d *Decoder) readCodes() error {
	literals, distances, given := 257+d.take(5), 1+d.take(5), 4+d.take(4)
	var lengthLengths [lengthSymbols]uint8
	order := [lengthSymbols]uint8{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15}
	for _, symbol := range order[:given] {
		lengthLengths[symbol] = uint8(d.take(3))
	}
	var table [1 << lengthBits]entry
	if literals > 286 || distances > 30 || !build(table[:], lengthBits, lengthLengths[:], lengthMeaning) {
		return errCorrupt
	}
	lengths := make([]uint8, 0, literalSymbols+distanceSymbols)
	for len(lengths) < literals+distances {
		e := table[d.peek()&(1<<lengthBits-1)]
		d.bits, d.count = e.consume(d.bits, d.count)
		length, times := uint8(0), 1
		switch symbol := e.value(); {
		case e&isInvalid != 0 || symbol == 16 && len(lengths) == 0:
			return errCorrupt
		case symbol == 16:
			length, times = lengths[len(lengths)-1], 3+d.take(2)
		case symbol == 17:
			times = 3 + d.take(3)
		case symbol == 18:
			times = 11 + d.take(7)
		default:
			length = uint8(symbol)
		}
		for range times {
			lengths = append(lengths, length)
		}
	}
	if len(lengths) > literals+distances || !d.tables.use(lengths[:literals], lengths[literals:]) {
		return errCorrupt
	}
	return nil
}

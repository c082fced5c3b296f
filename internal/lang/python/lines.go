package python

import "sort"

// codeUnit is the size of an instruction, in bytes.
const codeUnit = 2

// A lineRange gives a line to the instructions from the end of the range before it up to
// the index end. The line is zero for code that the compiler added.
type lineRange struct{ end, line int32 }

// lineOf returns the line of an instruction as PyCode_Addr2Line does, or zero.
func (c *code) lineOf(index int64) int {
	if index < 0 {
		return c.firstLine
	}
	i := sort.Search(len(c.lines), func(i int) bool { return int64(c.lines[i].end) > index })
	if i == len(c.lines) {
		return 0
	}
	return int(c.lines[i].line)
}

func appendRange(ranges []lineRange, end, line int) []lineRange {
	r := lineRange{int32(end), max(int32(line), 0)}
	if last := len(ranges) - 1; last >= 0 && ranges[last].line == r.line {
		ranges = ranges[:last]
	}
	return append(ranges, r)
}

// decodeLinePairs reads the co_linetable of 3.10 (Objects/lnotab_notes.txt). Each pair of
// bytes is a length of code in bytes and a signed change of line.
func decodeLinePairs(table []byte, line int) (ranges []lineRange) {
	const noLine = -128
	end := 0
	for ; len(table) >= 2; table = table[2:] {
		length, change := int(table[0]), int(int8(table[1]))
		end += length
		if change == noLine {
			ranges = appendRange(ranges, end/codeUnit, 0)
			continue
		}
		line += change
		if length > 0 { // a large change takes several pairs
			ranges = appendRange(ranges, end/codeUnit, line)
		}
	}
	return ranges
}

// The kinds of entry in a table of locations, as _PyCodeLocationInfoKind has them. The
// kinds below these stay on the line.
const (
	locationOneLine0  = 10 // this and the next two add 0, 1 and 2
	locationOneLine2  = 12
	locationNoColumns = 13 // this and the next start with a signed change of line
	locationLong      = 14
	locationNone      = 15
)

// decodeLocations reads the co_linetable of 3.11 and later. Only the first byte of an entry
// has its top bit set. Then come four bits of kind, and three of the length less one.
func decodeLocations(table []byte, line int) (ranges []lineRange) {
	end := 0
	for i, first := range table {
		if first&0x80 == 0 {
			continue
		}
		end += int(first&7) + 1
		switch kind := int(first >> 3 & 15); {
		case kind == locationNone:
			ranges = appendRange(ranges, end, 0)
			continue
		case kind == locationNoColumns || kind == locationLong:
			line += signedVarint(table[i+1:])
		case locationOneLine0 <= kind && kind <= locationOneLine2:
			line += kind - locationOneLine0
		}
		ranges = appendRange(ranges, end, line)
	}
	return ranges
}

// signedVarint reads groups of six bits, lowest first, for as long as bit 6 is set. The
// lowest bit of the result is the sign.
func signedVarint(data []byte) int {
	const maxGroups = 6
	value := 0
	for i, b := range data[:min(len(data), maxGroups)] {
		value |= int(b&0x3f) << (6 * i)
		if b&0x40 == 0 {
			break
		}
	}
	if value&1 != 0 {
		return -(value >> 1)
	}
	return value >> 1
}

package gsym

import (
	"encoding/binary"

	"example.com/unspool/internal/base/binread"
)

// A LineTable is a program, much like DWARF's. It starts with the least and the
// greatest change of line that a special opcode can make, and the first line.
const (
	opEndSequence  = iota
	opSetFile      // takes the file's number
	opAdvancePC    // takes a distance, and makes a row
	opAdvanceLine  // takes a signed change
	opFirstSpecial // this and all above change both the address and the line, and make a row

	firstFile = 1 // is the file until opSetFile changes it
)

// A position is a line of a file, by its number in the file table. File 0 is none.
type position struct{ file, line uint32 }

// A row is the position of the code from so many bytes into a function.
type row struct {
	offset uint64
	position
}

var errLines = damaged("a line table is impossible or cut short")

// findLine returns the position of the last row that starts at or below offset.
func findLine(program []byte, offset uint64) (found position, err error) {
	r := binread.New(program)
	minDelta := r.SLEB()
	lineRange := r.SLEB() - minDelta + 1
	if lineRange <= 0 {
		return found, errLines
	}
	// No opcode reaches further, and a division of bytes is faster.
	specialRange := uint8(min(lineRange, 255))
	now := row{position: position{file: firstFile, line: uint32(r.ULEB())}}
	for {
		switch op := r.U8(); op {
		case opEndSequence:
			if r.Failed() {
				return position{}, errLines
			}
			return found, nil
		case opSetFile:
			now.file = uint32(r.ULEB())
			continue
		case opAdvanceLine:
			now.line += uint32(r.SLEB())
			continue
		case opAdvancePC:
			now.offset += r.ULEB()
		default:
			now.line += uint32(minDelta) + uint32((op-opFirstSpecial)%specialRange)
			now.offset += uint64((op - opFirstSpecial) / specialRange)
		}
		if now.offset > offset {
			return found, nil
		}
		found = now.position
	}
}

// appendLines encodes rows, of which there is at least one.
func appendLines(b []byte, rows []row) []byte {
	// These cover most changes of line in compiled code, and leave room for 27 bytes.
	const minDelta, maxDelta = -2, 6
	const lineRange, maxSpecial = maxDelta - minDelta + 1, 255 - opFirstSpecial
	b = appendSLEB(appendSLEB(b, minDelta), maxDelta)
	b = binary.AppendUvarint(b, uint64(rows[0].line))
	last := row{position: position{file: firstFile, line: rows[0].line}}
	for _, r := range rows {
		if r.file != last.file {
			b = binary.AppendUvarint(append(b, opSetFile), uint64(r.file))
		}
		change := int64(r.line) - int64(last.line)
		if change < minDelta || change > maxDelta {
			b = appendSLEB(append(b, opAdvanceLine), change)
			change = 0
		}
		distance := r.offset - last.offset
		if special := uint64(change-minDelta) + distance*lineRange; special <= maxSpecial {
			b = append(b, byte(opFirstSpecial+special))
		} else {
			if change != 0 {
				b = appendSLEB(append(b, opAdvanceLine), change)
			}
			b = binary.AppendUvarint(append(b, opAdvancePC), distance)
		}
		last = r
	}
	return append(b, opEndSequence)
}

// appendSLEB encodes a signed LEB128 number, which binary.AppendVarint does not.
func appendSLEB(b []byte, n int64) []byte {
	for n < -64 || n >= 64 {
		b = append(b, byte(n)|0x80)
		n >>= 7
	}
	return append(b, byte(n)&0x7f)
}

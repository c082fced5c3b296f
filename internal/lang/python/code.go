package python

import (
	"bytes"
	"fmt"
	"unicode/utf8"
)

const (
	maxNameLength     = 4096 // characters of a function's or a file's name
	maxLineTableBytes = 16 << 20
	// maxCacheBytes bounds the code objects that are remembered. Past it all are forgotten.
	maxCacheBytes = 64 << 20
)

// A code is a code object, decoded.
type code struct {
	codeHeader
	name, file string
	lines      []lineRange

	copies uint64 // the array of each thread's bytecode, which moves as threads are added
	// payloads has what the names and the table of lines were made from, if there is no version.
	payloads  []payload
	checkedIn uint64 // the latest reading in which it was found unchanged
}

// A codeHeader is what does not change in a code object for as long as it lives.
type codeHeader struct {
	nameAddr, fileAddr, lineTableAddr uint64
	firstLine, firstTraceable         int
	version                           int // from 3.12, a serial number; otherwise zero
}

// A payload is the contents of a string or of a bytes object, and the NUL that ends them.
type payload struct {
	addr uint64
	data []byte
}

// A codeCache has code objects by address. An address is soon used again once its object is
// freed, and so are those of its names, so each entry is checked in every reading.
type codeCache struct {
	codes     map[uint64]*code
	codeBytes int
	codeType  uint64 // the address of PyCode_Type, once that has been seen
}

// codeAt returns the code object at addr.
func (in *interpreter) codeAt(addr uint64) (*code, error) {
	c := in.codes[addr]
	if c != nil && c.checkedIn == in.reading {
		return c, nil
	}
	b, err := in.read(addr, in.codeSize)
	if err != nil {
		return nil, err
	}
	header := codeHeader{
		nameAddr:      word(b, in.codeName),
		fileAddr:      word(b, in.codeFile),
		lineTableAddr: word(b, in.codeLineTable),
		firstLine:     cInt(b, in.codeFirstLine),
	}
	if in.codeFirstTraceable != 0 {
		header.firstTraceable = cInt(b, in.codeFirstTraceable)
	}
	if in.codeVersion != 0 {
		header.version = cInt(b, in.codeVersion)
	}
	copies := word(b, in.codeCopies)
	if !in.isCodeType(word(b, in.objectType)) {
		return nil, fmt.Errorf("%#x is no code object", addr)
	}
	if c == nil || c.codeHeader != header || !in.stillHolds(c.payloads) {
		if c, err = in.decode(header); err != nil {
			return nil, err
		}
		in.remember(addr, c)
	}
	c.copies = copies
	c.checkedIn = in.reading
	return c, nil
}

// isCodeType knows the type by the size that it gives its instances. That needs no symbol,
// and also fails if the interpreter was built with another layout than ours.
func (in *interpreter) isCodeType(addr uint64) bool {
	if addr != in.codeType {
		size, err := in.wordAt(addr + in.typeBasicSize)
		if err != nil || size != in.codeSize {
			return false
		}
		in.codeType = addr
	}
	return addr != 0
}

func (in *interpreter) stillHolds(payloads []payload) bool {
	for _, p := range payloads {
		now, err := in.read(p.addr, uint64(len(p.data)))
		if err != nil || !bytes.Equal(now, p.data) {
			return false
		}
	}
	return true
}

func (in *interpreter) remember(addr uint64, c *code) {
	if in.codes == nil || in.codeBytes > maxCacheBytes {
		in.codes = map[uint64]*code{}
		in.codeBytes = 0
	}
	in.codes[addr] = c
	// Names may be held twice. A range takes 8 bytes, and its entry in the table about as many.
	const overhead, bytesPerRange = 256, 16
	in.codeBytes += overhead + 2*(len(c.name)+len(c.file)) + bytesPerRange*len(c.lines)
	for _, p := range c.payloads {
		in.codeBytes += len(p.data)
	}
}

func (in *interpreter) decode(header codeHeader) (c *code, err error) {
	c = &code{codeHeader: header}
	if c.name, err = in.readString(c, header.nameAddr); err != nil {
		return nil, err
	}
	if c.file, err = in.readString(c, header.fileAddr); err != nil {
		return nil, err
	}
	size, err := in.wordAt(header.lineTableAddr + in.bytesSize)
	if err != nil {
		return nil, err
	}
	if size > maxLineTableBytes {
		return nil, fmt.Errorf("its table of lines is larger than the limit of %d MiB", maxLineTableBytes>>20)
	}
	table, err := in.readPayload(c, header.lineTableAddr+in.bytesData, size, 1)
	if err != nil {
		return nil, err
	}
	if in.minor == 10 {
		c.lines = decodeLinePairs(table, header.firstLine)
	} else {
		c.lines = decodeLocations(table, header.firstLine)
	}
	return c, nil
}

// readPayload returns count elements of a part of c, which are valid until the next read.
func (in *interpreter) readPayload(c *code, addr, count, width uint64) ([]byte, error) {
	data, err := in.read(addr, (count+1)*width)
	if err != nil {
		return nil, err
	}
	if c.version == 0 {
		c.payloads = append(c.payloads, payload{addr, bytes.Clone(data)})
	}
	return data[:count*width], nil
}

// readString returns a string of c in UTF-8. All that the compiler makes are compact: the
// characters follow the header, in one, two or four bytes each.
func (in *interpreter) readString(c *code, addr uint64) (string, error) {
	b, err := in.read(addr, max(in.stringLength, in.stringState)+8)
	if err != nil {
		return "", err
	}
	length, state := word(b, in.stringLength), word(b, in.stringState)
	width := state >> in.stringKindBit & 7
	isCompact := state>>in.stringCompactBit&1 != 0
	isASCII := state>>in.stringASCIIBit&1 != 0
	hasWidth := width == 1 || width == 2 || width == 4
	if !isCompact || !hasWidth {
		return "", fmt.Errorf("%#x is no plain string", addr)
	}
	if length > maxNameLength {
		return "", fmt.Errorf("a name is longer than the limit of %d characters", maxNameLength)
	}
	start := addr + in.stringCompactData
	if isASCII {
		start = addr + in.stringASCIIData
	}
	data, err := in.readPayload(c, start, length, width)
	if err != nil {
		return "", err
	}
	return toUTF8(data, int(width)), nil
}

func toUTF8(data []byte, width int) string {
	text := make([]byte, 0, len(data))
	for ; len(data) > 0; data = data[width:] {
		var r rune
		for i, b := range data[:width] {
			r |= rune(b) << (8 * i)
		}
		// Python keeps a byte of a path that is not UTF-8 as a lone surrogate (PEP 383).
		if 0xdc80 <= r && r <= 0xdcff {
			text = append(text, byte(r))
		} else {
			text = utf8.AppendRune(text, r)
		}
	}
	return string(text)
}

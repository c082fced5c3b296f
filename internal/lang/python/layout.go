package python

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// A build is a kind of interpreter. The patch releases of one share a layout, and so do
// the 64-bit architectures.
type build struct {
	minor        int
	freeThreaded bool
}

// A layout says where CPython's structures have the fields that are read, in bytes.
// internal/tools/pyoffsets has each one's name in C. A field that a version lacks is zero.
type layout struct {
	interpretersHead             uint64 // in _PyRuntime
	interpreterNext, threadsHead uint64 // in an interpreter's state

	// In a thread's state. Up to 3.12 each call of the evaluation loop has a "cframe" on
	// the C stack.
	threadNext, threadID, threadFrame                           uint64
	threadCFrame, threadRootCFrame, cframePrevious, cframeFrame uint64

	framePrevious, frameCode, frameInstruction, frameOwner, frameStackDepth uint64
	// These are values of a frame's owner. From ownerEntry up, the frame runs no code.
	ownerGenerator, ownerEntry uint64

	objectType, typeBasicSize uint64

	// codeSize is the size of a code object's fixed part. From 3.11 the bytecode follows.
	codeSize, codeName, codeFile, codeLineTable, codeFirstLine uint64
	codeFirstTraceable, codeVersion                            uint64
	// In a free-threaded build from 3.14, each thread runs its own copy of the bytecode.
	frameCopyIndex, codeCopies, copiesEntries uint64

	bytesSize, bytesData                                          uint64
	stringLength, stringState, stringASCIIData, stringCompactData uint64
	stringKindBit, stringCompactBit, stringASCIIBit               uint64 // numbers of bits of the state

	// own says where the interpreter's own table, _Py_DebugOffsets, has each field. It is
	// nil before 3.13. That table's form changes with each minor version.
	own *layout
}

// A version is CPython's PY_VERSION_HEX.
type version uint64

// The levels of a release, as in sys.version_info.
const (
	levelAlpha     = 0xa
	levelBeta      = 0xb
	levelCandidate = 0xc
	levelFinal     = 0xf
)

func (v version) major() int { return int(v >> 24) }
func (v version) minor() int { return int(v >> 16 & 0xff) }
func (v version) level() int { return int(v >> 4 & 0xf) }

func (v version) String() string {
	name := fmt.Sprintf("%d.%d.%d", v.major(), v.minor(), v>>8&0xff)
	suffixes := map[int]string{levelAlpha: "a", levelBeta: "b", levelCandidate: "rc"}
	if suffix, ok := suffixes[v.level()]; ok {
		name += fmt.Sprintf("%s%d", suffix, v&0xf)
	}
	return name
}

func unsupported(name string) error {
	return fmt.Errorf("CPython %s is not supported, only the releases of 3.10 to 3.15", name)
}

// layoutOf refuses alphas and betas, as structures move until the first release candidate.
func layoutOf(v version, freeThreaded bool) (layout, error) {
	l, known := layouts[build{v.minor(), freeThreaded}]
	if !known || v.major() != 3 || v.level() < levelCandidate {
		return layout{}, unsupported(v.String())
	}
	return l, nil
}

// From 3.13 _PyRuntime starts with the interpreter's own table, and that with these in
// every version: the cookie, the version, and whether the build is free-threaded.
const (
	ownCookie       = "xdebugpy"
	ownVersion      = 8
	ownFreeThreaded = 16
)

const (
	// maxStateOffset bounds an offset in the runtime's or an interpreter's state, and
	// maxObjectOffset one in any structure that is copied whole.
	maxStateOffset  = 16 << 20
	maxObjectOffset = 1 << 10
)

var errOwnTable = errors.New("the interpreter's table of offsets is damaged")

// ownLayout returns the layout that the first bytes of _PyRuntime describe.
func ownLayout(table []byte) (l layout, minor int, err error) {
	if len(table) < ownFreeThreaded+8 {
		return l, 0, errOwnTable
	}
	v := version(word(table, ownVersion))
	usual, err := layoutOf(v, word(table, ownFreeThreaded) != 0)
	if err != nil {
		return l, 0, err
	}
	if usual.own == nil {
		return l, 0, errOwnTable
	}
	l = usual
	positions := usual.own.ownFields()
	for i, field := range l.ownFields() {
		position := *positions[i]
		if position == 0 {
			continue
		}
		limit := uint64(maxObjectOffset)
		if field == &l.interpretersHead || field == &l.interpreterNext || field == &l.threadsHead {
			limit = maxStateOffset
		}
		if position+8 > uint64(len(table)) || word(table, position) > limit {
			return l, 0, errOwnTable
		}
		*field = word(table, position)
	}

	// The table leaves these out. They move with their neighbours, as they do when a build
	// gives every object a longer header.
	l.typeBasicSize += l.bytesSize - usual.bytesSize
	l.codeVersion += l.codeFile - usual.codeFile
	l.codeFirstTraceable += l.codeSize - usual.codeSize
	l.stringCompactData += l.stringASCIIData - usual.stringASCIIData
	for _, offset := range []uint64{l.codeName, l.codeFile, l.codeLineTable, l.codeFirstLine, l.codeVersion, l.codeFirstTraceable, l.codeCopies, l.objectType} {
		if l.codeSize < 8 || offset > l.codeSize-8 {
			return l, 0, errOwnTable
		}
	}
	return l, v.minor(), nil
}

// ownFields returns the fields that the interpreter's own table can give.
func (l *layout) ownFields() []*uint64 {
	return []*uint64{
		&l.interpretersHead, &l.interpreterNext, &l.threadsHead,
		&l.threadNext, &l.threadID, &l.threadFrame,
		&l.framePrevious, &l.frameCode, &l.frameInstruction, &l.frameOwner, &l.frameCopyIndex,
		&l.objectType, &l.codeSize, &l.codeName, &l.codeFile, &l.codeLineTable, &l.codeFirstLine, &l.codeCopies,
		&l.bytesSize, &l.bytesData, &l.stringLength, &l.stringState, &l.stringASCIIData,
	}
}

// frameSize returns how much of a frame holds all that is read of it.
func (l *layout) frameSize() uint64 {
	const wordSize, intSize = 8, 4
	return max(l.framePrevious+wordSize, l.frameCode+wordSize, l.frameInstruction+wordSize,
		l.frameOwner+1, l.frameStackDepth+intSize, l.frameCopyIndex+intSize)
}

func word(b []byte, offset uint64) uint64 { return binary.LittleEndian.Uint64(b[offset:]) }

// cInt returns the C int at offset.
func cInt(b []byte, offset uint64) int { return int(int32(binary.LittleEndian.Uint32(b[offset:]))) }

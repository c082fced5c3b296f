package gsym

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math"

	"example.com/unspool/internal/tables/index"
)

// A Builder gathers the answers for a module's addresses. The same calls give the
// same bytes.
type Builder struct {
	starts      []uint64
	infoOffsets []int // in infos
	infos       []byte
	strtab      []byte
	fileTable   []byte
	strings     map[string]uint32
	files       map[string]uint32
	tooLarge    bool

	// These describe the function that is being gathered. Root is nil if there is none.
	root     *node
	symbol   uint64 // the Start of its frames
	rows     []row
	children map[childKey]*node
}

type childKey struct {
	parent *node
	call
}

// NewBuilder returns an empty Builder.
func NewBuilder() *Builder {
	return &Builder{
		strtab:    []byte{0},
		strings:   map[string]uint32{"": 0},
		fileTable: make([]byte, fileEntrySize), // file 0 is none
		files:     map[string]uint32{},
	}
}

// Add gives the addresses [start, end) their frames, innermost first. Ranges must
// come in order, and must not overlap. Code that has lines and no function is left
// out, as the format has no place for it.
func (b *Builder) Add(start, end uint64, frames []index.Frame) {
	outer := &frames[len(frames)-1]
	if outer.Function == nil {
		return
	}
	name := b.nameOf(outer.Function)
	continues := b.root != nil && b.root.name == name && b.symbol == outer.Start && b.root.ranges[0].end == start
	if !continues {
		b.finishFunction()
		b.root, b.symbol, b.children = &node{call: call{name: name}}, outer.Start, map[childKey]*node{}
	}
	n := b.root
	n.cover(span{start, end})
	for i := len(frames) - 2; i >= 0; i-- {
		n = b.childOf(n, call{b.nameOf(frames[i].Function), b.positionOf(&frames[i+1])})
		n.cover(span{start, end})
	}
	at := b.positionOf(&frames[0])
	if len(b.rows) == 0 || b.rows[len(b.rows)-1].position != at {
		b.rows = append(b.rows, row{start - b.root.ranges[0].start, at})
	}
}

func (b *Builder) childOf(parent *node, c call) *node {
	child := b.children[childKey{parent, c}]
	if child == nil {
		child = &node{call: c}
		b.children[childKey{parent, c}] = child
		parent.children = append(parent.children, child)
	}
	return child
}

// nameOf prefers DWARF's names to the symbol, as LLVM does: "f", and not "f.cold".
func (b *Builder) nameOf(f *index.Function) uint32 {
	if f == nil {
		return 0
	}
	return b.intern(cmp.Or(f.Linkage, f.Source, f.Symbol))
}

func (b *Builder) intern(s string) uint32 {
	offset, ok := b.strings[s]
	if !ok {
		offset = uint32(len(b.strtab))
		b.strtab = append(append(b.strtab, s...), 0)
		b.strings[s] = offset
	}
	return offset
}

// positionOf gives even an unknown file an entry: to LLVM, a row of file 0 means that
// the address is not in the function.
func (b *Builder) positionOf(f *index.Frame) position {
	file, ok := b.files[f.File]
	if !ok {
		file = uint32(len(b.fileTable) / fileEntrySize)
		dir, base := splitPath(f.File)
		b.fileTable = le.AppendUint32(le.AppendUint32(b.fileTable, b.intern(dir)), b.intern(base))
		b.files[f.File] = file
	}
	return position{file, f.Line}
}

// finishFunction encodes the FunctionInfo of what has been gathered.
func (b *Builder) finishFunction() {
	if b.root == nil {
		return
	}
	code := b.root.ranges[0]
	b.tooLarge = b.tooLarge || code.end-code.start > math.MaxUint32
	b.infos = append(b.infos, make([]byte, paddingAfter(len(b.infos)))...)
	b.starts, b.infoOffsets = append(b.starts, code.start), append(b.infoOffsets, len(b.infos))
	b.infos = le.AppendUint32(le.AppendUint32(b.infos, uint32(code.end-code.start)), b.root.name)
	hasCalls := len(b.root.children) > 0
	onlyNamed := len(b.rows) == 1 && b.rows[0].position == position{file: b.files[""]}
	if hasCalls || !onlyNamed {
		b.addRecord(infoLineTable, appendLines(nil, b.rows))
	}
	if hasCalls {
		b.addRecord(infoInline, appendTree(nil, b.root, code.start))
	}
	b.addRecord(infoEndOfList, nil)
	b.root, b.rows = nil, b.rows[:0]
}

func (b *Builder) addRecord(kind uint32, record []byte) {
	b.infos = le.AppendUint32(le.AppendUint32(b.infos, kind), uint32(len(record)))
	b.infos = append(b.infos, record...)
}

// Encode returns the GSYM file of m, with all that has been added.
func (b *Builder) Encode(m *index.Module) ([]byte, error) {
	b.finishFunction()
	if len(b.starts) == 0 {
		return nil, errors.New("it names no function, and a GSYM file must")
	}
	id, err := hex.DecodeString(m.BuildID)
	if err != nil {
		return nil, err
	}
	h := header{Version: version, BaseAddress: b.starts[0], NumAddresses: uint32(len(b.starts)), AddrOffSize: 1}
	copy(h.Magic[:], magic)
	h.UUIDSize = uint8(copy(h.UUID[:], id))
	for (b.starts[len(b.starts)-1]-h.BaseAddress)>>(8*h.AddrOffSize) != 0 {
		h.AddrOffSize *= 2
	}

	file := make([]byte, HeadSize)
	for _, start := range b.starts {
		file = le.AppendUint64(file, start-h.BaseAddress)[:len(file)+int(h.AddrOffSize)]
	}
	file = append(file, make([]byte, paddingAfter(len(file)))...)
	const fileCountSize = 4
	strtabAt := len(file) + infoOffsetSize*len(b.starts) + fileCountSize + len(b.fileTable)
	padding := paddingAfter(strtabAt + len(b.strtab))
	infosAt := strtabAt + len(b.strtab) + padding
	if b.tooLarge || uint64(infosAt+len(b.infos)) > math.MaxUint32 {
		return nil, errors.New("a function or the file exceeds GSYM's limit of 4 GiB")
	}
	for _, offset := range b.infoOffsets {
		file = le.AppendUint32(file, uint32(infosAt+offset))
	}
	file = le.AppendUint32(file, uint32(len(b.fileTable)/fileEntrySize))
	file = append(append(file, b.fileTable...), b.strtab...)
	file = append(append(file, make([]byte, padding)...), b.infos...)
	h.StrtabOffset, h.StrtabSize = uint32(strtabAt), uint32(len(b.strtab))
	_, err = binary.Encode(file, le, &h)
	return file, err
}

package pclntab

import "encoding/binary"

// Offsets in a function's record, the runtime's _func.
const (
	fieldName      = 4  // nameOff
	fieldDepths    = 16 // pcsp
	fieldFiles     = 20 // pcfile
	fieldLines     = 24 // pcln
	fieldNumPCData = 28 // npcdata
	fieldUnit      = 32 // cuOffset
	fieldStartLine = 36 // startLine, from Go 1.20

	// The fixed part ends with four bytes: ID, flags, padding, count of funcdata.
	recordSize118 = 40
	recordSize120 = 44
)

// Flags say what is unusual about a function's frame.
type Flags uint8

// The values are those of the runtime's FuncFlag.
const (
	TopFrame Flags = 1 << iota // the runtime's tracebacks end here
	SPWrite                    // it sets the stack pointer in a way that Depth does not follow
	Asm                        // it is written in assembly
)

// A Record is what the table says of one function.
type Record struct {
	Start, End uint64 // End includes the padding after the function
	Flags      Flags

	table       *Table
	id          uint8 // funcID, which is nonzero for what the runtime treats specially
	numFuncData uint8
	fixed       []byte // the fixed part of the record
	offsets     []byte // of the pcdata tables, then of the funcdata

	decoded *decodedTables // nil except in a Walker
}

// record returns function i. C code that the Go linker took in is listed with
// no value tables, and is left to other sources.
func (t *Table) record(i int) (Record, bool) {
	at, size := uint64(le.Uint32(t.funcs[i*entrySize+4:])), uint64(recordSize120)
	switch t.magic {
	case magic118:
		size = recordSize118
	case magic116:
		at, size = t.recordOffset116(i), recordSize118
	}
	if at+size > uint64(len(t.funcs)) {
		return Record{}, false
	}
	fixed := t.funcs[at : at+size]
	r := Record{
		Start:       t.entry(i),
		End:         t.entry(i + 1),
		Flags:       Flags(fixed[size-3]),
		table:       t,
		id:          fixed[size-4],
		numFuncData: fixed[size-1],
		fixed:       fixed,
		offsets:     t.funcs[at+size:],
	}
	return r, r.Start < r.End && r.field(fieldDepths) != 0
}

func (r *Record) field(offset int) uint32 { return le.Uint32(r.fixed[offset:]) }

// Name returns the function's name. The bytes are the file's.
func (r *Record) Name() []byte { return cString(r.table.names, r.field(fieldName)) }

// Depth returns how far the function has lowered the stack pointer since its
// entry, when the instruction at addr is about to run. It fails in the padding.
func (r *Record) Depth(addr uint64) (int32, bool) {
	return r.value(r.field(fieldDepths), addr)
}

// value looks addr up in the value table at offset.
func (r *Record) value(offset uint32, addr uint64) (int32, bool) {
	if r.decoded != nil {
		run, ok := r.decoded.find(r, offset, addr)
		return run.value, ok
	}
	runs := r.valueRuns(offset)
	for runs.next() {
		if addr < runs.end {
			return runs.value, true
		}
	}
	return 0, false
}

// valueRuns walks a value table: pairs of varints, each the change of the value, in
// zig-zag form, and the length of the code that has it.
type valueRuns struct {
	value int32
	end   uint64 // the value holds up to here

	data    []byte
	quantum uint64
	started bool
}

// valueRuns starts a walk of the value table at offset, where 0 means none.
func (r *Record) valueRuns(offset uint32) valueRuns {
	t := r.table
	if offset == 0 || uint64(offset) >= uint64(len(t.values)) {
		return valueRuns{}
	}
	return valueRuns{value: -1, end: r.Start, data: t.values[offset:], quantum: t.quantum}
}

// next moves to the next run, and reports whether there is one.
func (r *valueRuns) next() bool {
	change, n := binary.Uvarint(r.data)
	// A change of 0 ends the table, except in the first run, whose value may be -1.
	if n <= 0 || (change == 0 && r.started) {
		return false
	}
	length, m := binary.Uvarint(r.data[n:])
	if m <= 0 {
		return false
	}
	r.value += int32(uint32(change)>>1) ^ -int32(change&1)
	r.end += length * r.quantum
	r.data = r.data[n+m:]
	r.started = true
	return true
}

// pcData returns the offset of the function's value table i, or 0.
func (r *Record) pcData(i uint32) uint32 {
	if i >= r.field(fieldNumPCData) {
		return 0
	}
	offset, _ := word32(r.offsets, uint64(i))
	return offset
}

// funcData returns the bytes from the function's data item i onwards, or nil.
func (r *Record) funcData(i uint8) []byte {
	if i >= r.numFuncData {
		return nil
	}
	if r.table.magic == magic116 {
		return r.funcData116(i)
	}
	offset, ok := word32(r.offsets, uint64(r.field(fieldNumPCData))+uint64(i))
	if !ok || uint64(offset) >= uint64(len(r.table.funcData)) { // all ones means none
		return nil
	}
	return r.table.funcData[offset:]
}

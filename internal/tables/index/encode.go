package index

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
)

// An encodedPart is the bytes of a part, and the number of records in them.
type encodedPart struct {
	count uint32
	data  []byte
}

// Encode returns the index of m, with all that has been added.
func (b *Builder) Encode(m *Module) ([]byte, error) {
	if len(m.Segments) > maxHeaders || len(m.Sections) > maxHeaders {
		return nil, fmt.Errorf("its segments or sections exceed the limit of %d", maxHeaders)
	}
	if err := errors.Join(b.functions.checkLengths(), b.files.checkLengths()); err != nil {
		return nil, err
	}
	var parts [partKinds]encodedPart
	parts[partSegments], parts[partSections] = encodeSegments(m), encodeSections(m)
	functions := b.functions.encode(&parts[partFunctionGroups], &parts[partFunctions])
	files := b.files.encode(&parts[partFileGroups], &parts[partFiles])
	scopes := b.encodeScopes(&parts[partScopes], functions, files)
	b.lines.encode(&parts[partLineChunks], &parts[partLineRows], scopes)
	b.symbols.encode(&parts[partSymbolChunks], &parts[partSymbolRows], scopes)
	return assemble(m, parts[partSegments:])
}

// assemble puts the header before the parts, and the checksums after them. The
// first part is of kind 1, and so on.
func assemble(m *Module, parts []encodedPart) ([]byte, error) {
	id, err := hex.DecodeString(m.BuildID)
	if err != nil || len(id) > maxBuildID {
		return nil, fmt.Errorf("%q is not a build ID", m.BuildID)
	}
	h := header{Version: version, Parts: uint32(len(parts)), Machine: m.Machine, Type: m.Type, Sources: m.Sources}
	copy(h.Magic[:], magic)
	h.BuildIDSize = uint32(copy(h.BuildID[:], id))
	h.Size = HeadSize + partSize*uint64(len(parts))
	places := make([]part, len(parts))
	for i, p := range parts {
		size := uint64(len(p.data))
		if size > maxPartSize {
			return nil, errors.New("a table of its index exceeds the limit of 4 GiB")
		}
		places[i] = part{Kind: partKind(i + 1), Count: p.count, Offset: h.Size, Size: size}
		h.Size += size
		h.Stamp = crc32.Update(h.Stamp, crc32.IEEETable, p.data)
	}
	file := make([]byte, 0, h.Size+checksumSize*countBlocks(h.Size))
	// These fail only for types that have no fixed size.
	file, _ = binary.Append(file, le, &h)
	file, _ = binary.Append(file, le, places)
	for _, p := range parts {
		file = append(file, p.data...)
	}
	return appendChecksums(file, h.Stamp), nil
}

func encodeSegments(m *Module) encodedPart {
	var b []byte
	for _, s := range m.Segments {
		b = le.AppendUint32(b, uint32(s.Type))
		b = le.AppendUint32(b, uint32(s.Flags))
		for _, field := range addressFields(&s) {
			b = le.AppendUint64(b, *field)
		}
	}
	return encodedPart{uint32(len(m.Segments)), b}
}

func encodeSections(m *Module) encodedPart {
	var b []byte
	for _, s := range m.Sections {
		b = binary.AppendUvarint(b, uint64(len(s.Name)))
		b = append(b, s.Name...)
		b = binary.AppendUvarint(b, uint64(s.Flags))
		b = binary.AppendUvarint(b, s.Addr)
		b = binary.AppendUvarint(b, s.Size)
	}
	return encodedPart{uint32(len(m.Sections)), b}
}

func (l *nameList) checkLengths() error {
	for i := range l.entries.count {
		if n := l.entries.at(i + 1); max(len(n.symbol), len(n.linkage), len(n.source)) > maxName {
			return fmt.Errorf("a name exceeds the limit of %d bytes", maxName)
		}
	}
	return nil
}

// encode returns, for each id, the reference by which a scope names that record.
func (l *nameList) encode(groups, records *encodedPart) (references []uint32) {
	references = make([]uint32, l.entries.count+1)
	previous := ""
	for i, id := range l.sorted() {
		if i%namesPerGroup == 0 {
			groups.data = le.AppendUint32(groups.data, uint32(len(records.data)))
			groups.count++
			previous = ""
		}
		e := l.entries.at(id)
		records.data = appendName(withRoom(records.data), &e.name, previous, e.address, e.hasAddress)
		records.count++
		references[id] = records.count
		previous = e.symbol
	}
	return references
}

// withRoom doubles a buffer that is nearly full. Left to itself, append grows a
// large one by a quarter, and leaves four times its size as garbage.
func withRoom(b []byte) []byte {
	const ample = 1024
	if cap(b)-len(b) < ample {
		return slices.Grow(b, len(b)+2*ample)
	}
	return b
}

// encodeScopes returns the offset of each scope, by its id.
func (b *Builder) encodeScopes(p *encodedPart, functions, files []uint32) (offsets []uint32) {
	offsets = make([]uint32, b.scopes.count+1)
	p.count, p.data = b.scopes.count, []byte{0} // no scope may have the offset 0
	for i := range b.scopes.count {
		s := *b.scopes.at(i + 1)
		if s.parent == 0 && s.function != 0 {
			name := b.functions.entries.at(s.function)
			s.startIsNamed = name.hasAddress && name.address == s.start
		}
		s.parent, s.function, s.file = offsets[s.parent], functions[s.function], files[s.file]
		offsets[i+1] = uint32(len(p.data))
		p.data = appendScope(withRoom(p.data), s)
	}
	return offsets
}

func (l *rowList) encode(chunks, rows *encodedPart, scopes []uint32) {
	pending := make([]row, 0, rowsPerChunk)
	flush := func() {
		rows.data = appendChunk(withRoom(rows.data), pending)
		rows.count += uint32(len(pending))
		pending = pending[:0]
	}
	addr := l.start
	for i := range l.rows.count {
		r := *l.rows.at(i + 1)
		r.scope = scopes[r.scope]
		// Only a range of absurd length takes more than one pass.
		for left := r.length; left > 0; left, addr = left-r.length, addr+r.length {
			r.length = min(left, maxLength)
			if len(pending) == 0 {
				if r.scope == 0 {
					continue // nothing is known of what lies between chunks
				}
				chunks.data = le.AppendUint32(le.AppendUint64(chunks.data, addr), uint32(len(rows.data)))
				chunks.count++
			}
			pending = append(pending, r)
			if len(pending) == rowsPerChunk {
				flush()
			}
		}
	}
	if len(pending) > 0 {
		flush()
	}
}

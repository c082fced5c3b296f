package index

import (
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"

	"example.com/unspool/internal/base/binread"
)

// A Table is an open index. It is safe for concurrent use.
type Table struct {
	Module Module

	blocks         blocks
	lines, symbols rowMap
	scopes         part
	functions      nameTable
	symbolNames    nameTable // the same records, as the symbol tables give them
	files          nameTable
	memory         Memory
}

// Open reads the header of an index, whose bytes it borrows. Charge is told of the
// heap memory that lookups take for the names that they decode.
func Open(data []byte, charge func(bytes int64)) (*Table, error) {
	h, err := readHeader(data)
	if err != nil {
		return nil, err
	}
	t := &Table{Module: Module{BuildID: h.buildID(), Machine: h.Machine, Type: h.Type, Sources: h.Sources}}
	t.memory.Init(len(data), charge)
	t.blocks, err = newBlocks(data, &h)
	if err != nil {
		return nil, err
	}
	parts, err := t.readParts(&h)
	if err != nil {
		return nil, err
	}
	t.lines.init(&t.blocks, parts[partLineChunks], parts[partLineRows])
	t.symbols.init(&t.blocks, parts[partSymbolChunks], parts[partSymbolRows])
	t.scopes = parts[partScopes]
	t.symbolNames.symbolsOnly = true
	err = cmp.Or(
		t.symbolNames.init(parts[partFunctionGroups], parts[partFunctions]),
		t.functions.init(parts[partFunctionGroups], parts[partFunctions]),
		t.files.init(parts[partFileGroups], parts[partFiles]),
	)
	if err == nil {
		t.Module.Segments, err = t.readSegments(&parts[partSegments])
	}
	if err == nil {
		t.Module.Sections, err = t.readSections(&parts[partSections])
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

func readHeader(data []byte) (header, error) {
	var h header
	if !Recognize(data) {
		return h, errors.New("not an index")
	}
	if _, err := binary.Decode(data, le, &h); err != nil {
		return h, damaged("its header is cut short")
	}
	if h.Version != version {
		return h, fmt.Errorf("an index of version %d, and this release reads version %d", h.Version, version)
	}
	if h.Parts > maxParts || h.BuildIDSize > maxBuildID {
		return h, damaged("its header is impossible")
	}
	return h, nil
}

// readParts returns the parts by their kinds. It verifies the header on the way,
// which lies in the same block as the start of their list.
func (t *Table) readParts(h *header) (parts [partKinds]part, err error) {
	data, err := t.blocks.read(&part{Size: h.Size}, 0, HeadSize+partSize*uint64(h.Parts))
	if err != nil {
		return parts, err
	}
	for r := binread.At(data, HeadSize); r.Len() > 0; {
		p := part{Kind: partKind(r.U32()), Count: r.U32(), Offset: r.U64(), Size: r.U64()}
		if p.Offset > h.Size || p.Size > min(h.Size-p.Offset, maxPartSize) {
			return parts, damaged("a table lies outside the file")
		}
		if p.Kind < partKinds {
			parts[p.Kind] = p
		}
	}
	for kind := partSegments; kind < partKinds; kind++ {
		if parts[kind].Kind != kind {
			return parts, damaged("a table is missing")
		}
	}
	return parts, nil
}

var errHeaders = damaged("its segments or sections are impossible")

func (t *Table) readSegments(p *part) ([]elf.ProgHeader, error) {
	if p.Count > maxHeaders || p.Size != uint64(p.Count)*segmentSize {
		return nil, errHeaders
	}
	data, err := t.blocks.read(p, 0, p.Size)
	if err != nil {
		return nil, err
	}
	var segments []elf.ProgHeader
	for r := binread.New(data); r.Len() > 0; {
		s := elf.ProgHeader{Type: elf.ProgType(r.U32()), Flags: elf.ProgFlag(r.U32())}
		for _, field := range addressFields(&s) {
			*field = r.U64()
		}
		segments = append(segments, s)
	}
	return segments, nil
}

// addressFields returns the 64-bit fields of s in the order of an Elf64_Phdr.
func addressFields(s *elf.ProgHeader) [6]*uint64 {
	return [...]*uint64{&s.Off, &s.Vaddr, &s.Paddr, &s.Filesz, &s.Memsz, &s.Align}
}

func (t *Table) readSections(p *part) ([]Section, error) {
	if p.Count > maxHeaders {
		return nil, errHeaders
	}
	data, err := t.blocks.read(p, 0, p.Size)
	if err != nil {
		return nil, err
	}
	var sections []Section
	r := binread.New(data)
	for range p.Count {
		s := Section{Name: string(r.Bytes(r.ULEB())), Flags: elf.SectionFlag(r.ULEB()), Addr: r.ULEB(), Size: r.ULEB()}
		if r.Failed() {
			return nil, errHeaders
		}
		sections = append(sections, s)
	}
	return sections, nil
}

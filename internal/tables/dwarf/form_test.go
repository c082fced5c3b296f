package dwarf

import (
	"iter"
	"testing"
)

func TestAddressAsIndexAndOffset(t *testing.T) {
	at := func(called string, index uint64, offset int) *die {
		low := attr{name: 0x11, form: 0x2001, value: cat(uleb(index), u32(offset))}
		return function([]attr{low, {name: 0x12, form: 0x0b, value: u8(4)}, name(called)})
	}
	s := sections{".debug_addr": cat(make([]byte, 8), u64(0), u64(0x1000))}
	addrBase := attr{name: 0x73, form: 0x17, value: u32(8)}
	s.addUnit(5, compileUnit(code(0x1000, 0x100, addrBase), at("live", 1, 0x20), at("discarded", 0, 0x1040)))
	wantChains(t, newTable(s), map[uint64]string{0x1000: "", 0x1020: "live", 0x1040: ""})
}

func TestStringOffsetsHaveTheirOwnSize(t *testing.T) {
	// withID gives a unit that addUnit made the type and the ID of a skeleton or
	// split unit. It holds no references, which this would shift.
	withID := func(unit []byte, kind byte) []byte {
		return withLength(unit[4:6], u8(kind), unit[7:12], u64(7), unit[12:])
	}
	program, unit := sections{}, sections{}
	program.addUnit(5, compileUnit(code(0x1000, 4, attr{name: 0x76, form: 0x08, value: str("a.dwo")})))
	program[".debug_info"] = withID(program[".debug_info"], 4)
	unit.addUnit(5, compileUnit(nil, function(code(0x1000, 4, attr{name: 0x03, form: 0x25, value: u8(1)}))))

	for _, offsets := range [][]byte{
		withLength(u16(5), u16(0), u32(0), u32(6)),
		cat(u32(-1), u64(20), u16(5), u16(0), u64(0), u64(6)),
	} {
		split := sections{
			".debug_info.dwo":        withID(unit[".debug_info"], 5),
			".debug_abbrev.dwo":      unit[".debug_abbrev"],
			".debug_str.dwo":         cat(str("wrong"), str("right")),
			".debug_str_offsets.dwo": offsets,
		}
		table := New(program, Options{Split: func(string, string, uint64) iter.Seq2[Source, error] {
			return func(yield func(Source, error) bool) { yield(split, nil) }
		}})
		wantChains(t, table, map[uint64]string{0x1000: "right"})
	}
}

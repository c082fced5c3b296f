package dwarf

import (
	"math"
	"testing"
)

// Each test here holds one check of the input. Without the check, a lookup
// would panic, hang, or give a name or line that the file does not state.

// tableOf adds a DWARF 5 unit that covers 0x1000 to 0x1100 to s.
func tableOf(s sections, children ...*die) *Table {
	s.addUnit(5, compileUnit(code(0x1000, 0x100), children...))
	return newTable(s)
}

// withLines has the function f at 0x1000 to 0x1100, and the given line program.
func withLines(h lineHeader, program []byte) sections {
	s := sections{}
	lines := s.addLines(h, program)
	s.addUnit(5, compileUnit(code(0x1000, 0x100, linesAt(lines)), function(code(0x1000, 0x100, name("f")))))
	return s
}

func TestDamagedUnitHeader(t *testing.T) {
	for _, c := range []struct {
		at    int
		bytes []byte
		cause string
	}{
		{0, u32(0xfffffff0), "reserved value 0xfffffff0"},
		{0, u32(0x7fffffff), "exceeds the limit of 2147483647 bytes"},
		{6, u8(0x80), "type 0x80 is unknown"},
		{7, u8(0), "addresses have 0 bytes"},
	} {
		s := sections{}
		table := tableOf(s, function(code(0x1000, 4, name("f"))))
		copy(s[".debug_info"][c.at:], c.bytes)
		wantDamage(t, table, 0x1000, "", c.cause)
	}
}

func TestDamagedAttribute(t *testing.T) {
	const (
		encodedName   = 0x03
		encodedOrigin = 0x31
	)
	for cause, damaged := range map[string]attr{
		"leads outside its unit":         {name: encodedOrigin, form: formRef4, value: u32(4)}, // into the header
		"leads to no unit":               {name: encodedOrigin, form: formRefAddr, value: u32(0x5000)},
		"a reference has the wrong form": {name: encodedOrigin, form: formData1, value: u8(12)},
		"a string has the wrong form":    {name: encodedName, form: formData1, value: u8(0)},
		// Multiplied by the size of an offset, this index wraps round to 0.
		"is outside .debug_str_offsets": {name: encodedName, form: formStrx, value: uleb(1 << 62)},
	} {
		s := sections{".debug_str": str("wrong"), ".debug_str_offsets": u32(0)}
		wantDamage(t, tableOf(s, function(code(0x1000, 4, damaged))), 0x1000, "?", cause)
	}

	// A chain of indirect forms would recurse once for each byte.
	twiceIndirect := attr{name: encodedName, form: formIndirect, value: cat(u8(formIndirect, formString), str("f"))}
	wantDamage(t, tableOf(sections{}, function(code(0x1000, 4, twiceIndirect))), 0x1000, "", "unknown form")
}

func TestEntryPastTheEndOfItsUnit(t *testing.T) {
	short := attr{name: 0x1c, form: formData16, value: u8(0)}
	skipped := &die{tag: 0x34, attrs: []attr{short}}
	wantDamage(t, tableOf(sections{}, function(code(0x1000, 4, name("f"))), skipped), 0x1000, "", "past the end of its unit")
}

func TestOnlyAConstantIsALineNumber(t *testing.T) {
	lineAsString := attr{name: 0x59, form: formStrp, value: u32(77)}
	f := function(code(0x1000, 4, name("f")), inlined(code(0x1000, 4, name("g"), lineAsString)))
	wantChains(t, tableOf(sections{}, f), map[uint64]string{0x1000: "g < f"})
}

func TestTypeSignatureIsNotFollowed(t *testing.T) {
	specification := attr{name: 0x47, form: formRefSig8, value: u64(0x1234)}
	wantChains(t, tableOf(sections{}, function(code(0x1000, 4, name("f"), specification))), map[uint64]string{0x1000: "f"})
}

func TestInlinedCallWithItsOwnName(t *testing.T) {
	g := function([]attr{name("g")})
	f := function(code(0x1000, 8, name("f")), inlined(code(0x1000, 4, origin(g))), inlined(code(0x1004, 4, origin(g), name("own"))))
	wantChains(t, tableOf(sections{}, g, f), map[uint64]string{0x1000: "g < f", 0x1004: "own < f"})
}

func TestSiblingThatPointsBackIsIgnored(t *testing.T) {
	class := &die{tag: tagClassType}
	class.attrs = []attr{{name: 0x01, form: formRef4, target: class}}
	f := function(nil)
	f.attrs = code(0x1000, 4, name("f"), attr{name: 0x01, form: formRef4, target: f})
	wantChains(t, tableOf(sections{}, class, f), map[uint64]string{0x1000: "f"})
}

func TestDamagedRangeList(t *testing.T) {
	f := function([]attr{name("f"), rangesAt(0)})
	unknownKind := sections{".debug_rnglists": u8(0x40, rleOffsetPair, 0, 4, rleEndOfList)}
	wantDamage(t, tableOf(unknownKind, f), 0x1000, "", "unknown kind 0x40")

	unterminated := sections{".debug_rnglists": u8(rleOffsetPair, 0, 4)}
	wantDamage(t, tableOf(unterminated, f), 0x1000, "", "runs past its end")

	// The second range ends before it starts, and must not disturb the others.
	backward := sections{".debug_rnglists": u8(rleOffsetPair, 0x30, 0x40, rleOffsetPair, 0x50, 0x10, rleOffsetPair, 0x60, 0x70, rleEndOfList)}
	wantChains(t, tableOf(backward, f), map[uint64]string{0x1010: "", 0x1030: "f", 0x1050: "", 0x1060: "f"})
}

func TestArangesOfAnUnknownVersionAreIgnored(t *testing.T) {
	s := sections{}
	s.addArange(s.addSimpleUnit("f", 0x1000, 4), 0x2000, 4)
	s[".debug_aranges"][4] = 3
	wantChains(t, newTable(s), map[uint64]string{0x1000: "f f.c:7"})
}

func TestDamagedLineTable(t *testing.T) {
	good := oneRow(0x1000, 4, 7)

	zeroRange := plainHeader("a.c")
	zeroRange.lineRange = 0
	wantDamage(t, newTable(withLines(zeroRange, cat(u8(lnsConstAddPC), good))), 0x1000, "f", "line range or opcode base is 0")

	secondFile := cat(u8(lnsSetFile, 2), good)
	wantDamage(t, newTable(withLines(plainHeader("a.c"), secondFile)), 0x1000, "f :7", "not in the line table")

	noDirectory := plainHeader("a.c")
	noDirectory.files[1].dir = 1
	wantDamage(t, newTable(withLines(noDirectory, good)), 0x1000, "f :7", "not in the line table")

	unended := cat(setAddress(0x1000), u8(lnsCopy))
	wantDamage(t, newTable(withLines(plainHeader("a.c"), unended)), 0x1000, "f", "cut short")
}

// Entries with no fields take no bytes, so nothing else bounds their number.
func TestMoreDirectoriesThanBytes(t *testing.T) {
	s := withLines(plainHeader("a.c"), nil)
	parameters := u8(1, 1, 1, 0, 14, 1)
	directories, files := cat(u8(0), uleb(100_000)), u8(0, 0)
	s[".debug_line"] = withLength(u16(5), u8(8, 0), withLength(parameters, directories, files))
	wantDamage(t, newTable(s), 0x1000, "f", "cut short")
}

func TestRowsOutOfOrder(t *testing.T) {
	rowAt := func(addr uint64) []byte { return cat(setAddress(addr), u8(lnsAdvanceLine, 1, lnsCopy)) }
	program := cat(rowAt(0x1000), rowAt(0x1040), rowAt(0x1020), u8(lnsAdvancePC, 4), endSequence)
	wantChains(t, newTable(withLines(plainHeader("a.c"), program)), map[uint64]string{
		0x1000: "f a.c:2", 0x1020: "f a.c:4", 0x1040: "f a.c:3", 0x1041: "f",
	})
}

func TestSequenceLongerThanARowOffset(t *testing.T) {
	program := cat(setAddress(0x1000), u8(lnsCopy, lnsAdvancePC), uleb(1<<32+0x10), u8(lnsAdvanceLine, 1, lnsCopy, lnsAdvancePC, 4), endSequence)
	s := sections{}
	s.addUnit(4, compileUnit(code(0x1000, 1<<33, linesAt(s.addLines(plainHeader("a.c"), program)))))
	wantChains(t, newTable(s), map[uint64]string{0x1000: "? a.c:1", 0x1010: "", 1<<32 + 0x1010: "? a.c:2"})
}

func TestFoldedFunctionTakesItsOwnLines(t *testing.T) {
	s := sections{}
	lines := s.addLines(plainHeader("a.c"), cat(oneRow(0x1000, 4, 11), oneRow(0x1000, 4, 21), oneRow(0x1000, 4, 31)))
	declaredAt20 := attr{name: 0x3b, form: formData1, value: u8(20)}
	s.addUnit(4, compileUnit(code(0x1000, 4, linesAt(lines)), function(code(0x1000, 4, name("f"), declaredAt20))))
	wantChains(t, newTable(s), map[uint64]string{0x1000: "f a.c:21"})
}

func TestSplitUnitFromAnotherBuild(t *testing.T) {
	id := func(n uint64) attr { return attr{name: 0x2131, form: formData8, value: u64(n)} }
	dwo := sections{}
	dwo.addUnit(4, compileUnit([]attr{id(8)}, function(code(0x1000, 4, name("stale")))))
	program := sections{}
	program.addUnit(4, compileUnit(code(0x1000, 4, id(7), attr{name: 0x2130, form: formString, value: str("a.dwo")})))
	table := New(program, Options{CodeStart: 0x1000, Split: selfContained(dwo).opts.Split})
	wantDamage(t, table, 0x1000, "", "from another build")
}

func TestDamagedPackageIndex(t *testing.T) {
	const versionAt, slotCountAt, rowOfUnitAt = 0, 12, 36
	for _, c := range []struct{ at, value int }{
		{versionAt, 3},
		{slotCountAt, math.MaxInt32/2 + 1},
		{rowOfUnitAt, 2},
	} {
		s := packaged()
		copy(s[".debug_cu_index"][c.at:], u32(c.value))
		wantDamage(t, selfContained(s), 0x1000, "", ".debug_cu_index is damaged")
	}
}

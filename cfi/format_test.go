package cfi_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/cfi"
	"example.com/unspool/machine"
)

// push16 makes the CFA rsp+16 from the function's second byte.
var push16 = cat(op(0x41), op(0x0e, uleb(16)))

func wantPush16(t *testing.T, table *cfi.Table, start uint64) {
	t.Helper()
	var row cfi.Row
	if err := table.Row(&row, start+5); err != nil {
		t.Fatal(err)
	}
	if row.FuncStart != start || row.FuncEnd != start+0x20 || row.Start != start+1 || row.End != row.FuncEnd || row.CFA.Offset != 16 {
		t.Errorf("row = %+v", row)
	}
	for _, addr := range []uint64{start - 1, start + 0x20} {
		if err := table.Row(&row, addr); !errors.Is(err, cfi.ErrNotCovered) {
			t.Errorf("Row(%#x) = %v, want ErrNotCovered", addr, err)
		}
	}
}

func TestPointerEncodings(t *testing.T) {
	cie := func(encoding byte) []byte {
		return entry(u32(0), []byte("\x01zR\x00"), uleb(1), sleb(-8), []byte{rip, 1, encoding}, atEntry)
	}
	field := uint64(sectionAddr + len(cie(0)) + 8) // the address of the FDE's first pointer
	signed := func(v uint64) []byte { return sleb(int64(v)) }
	for name, c := range map[string]struct {
		encoding byte
		write    func(uint64) []byte
		value    uint64
	}{
		"absptr": {0x00, u64, funcStart}, "uleb128": {0x01, uleb, funcStart},
		"udata2": {0x02, u16, funcStart}, "udata4": {0x03, u32, funcStart}, "udata8": {0x04, u64, funcStart},
		"pcrel signed": {0x18, u64, funcStart - field}, "pcrel sleb128": {0x19, signed, funcStart - field},
		"pcrel sdata2": {0x1a, u16, funcStart - field}, "pcrel sdata4": {0x1b, u32, funcStart - field},
		"pcrel sdata8": {0x1c, u64, funcStart - field},
		"textrel":      {0x23, u32, funcStart}, "datarel": {0x33, u32, funcStart}, "funcrel": {0x43, u32, funcStart},
	} {
		t.Run(name, func(t *testing.T) {
			head := cie(c.encoding)
			wantPush16(t, x86Table(cat(head, entry(u32(uint64(len(head)+4)), c.write(c.value), c.write(0x20), uleb(0), push16))), funcStart)
		})
	}
	t.Run("aligned", func(t *testing.T) {
		head := cie(0x50)
		wantPush16(t, x86Table(cat(head, entry(u32(uint64(len(head)+4)), make([]byte, -field&7), u64(funcStart), u64(0x20), uleb(0), push16))), funcStart)
	})
	t.Run("indirect", func(t *testing.T) { // the pointer stands in the FDE's augmentation data
		head := cie(0x9b)
		wantPush16(t, x86Table(cat(head, entry(u32(uint64(len(head)+4)), u32(9), u32(0x20), uleb(8), u64(funcStart), push16))), funcStart)
	})
}

func TestEntryForms(t *testing.T) {
	const none = ^uint64(0)
	wide := func(parts ...[]byte) []byte { return cat(u32(none), u64(uint64(len(cat(parts...)))), cat(parts...)) }
	factors := cat(uleb(1), sleb(-8), uleb(rip))
	body := cat(u64(funcStart), u64(0x20), push16)
	wideCIE := wide(u32(0), []byte{1, 0}, factors, atEntry)
	augmented := entry(u32(0), []byte("\x01zPLSBGR\x00"), factors, block([]byte{0x9b}, u32(0x1234), []byte{0x1b, 0x04}), atEntry)
	for name, c := range map[string]struct {
		format cfi.Format
		data   []byte
	}{
		"eh_frame 64-bit":        {cfi.EHFrame, cat(wideCIE, wide(u32(uint64(len(wideCIE)+12)), body))},
		"eh_frame augmentations": {cfi.EHFrame, cat(augmented, entry(u32(uint64(len(augmented)+4)), u64(funcStart), u64(0x20), block(u32(7)), push16))},
		"early terminator":       {cfi.EHFrame, withFDE(cat(plainCIE, u32(0)), funcStart, 0x20, push16)},
		"data after terminator":  {cfi.EHFrame, cat(withFDE(plainCIE, funcStart, 0x20, push16), u32(0), []byte("other data"))},
		"debug_frame version 1":  {cfi.DebugFrame, cat(entry(u32(none), []byte{1, 0}, factors, atEntry), entry(u32(0), body))},
		"debug_frame version 3":  {cfi.DebugFrame, cat(entry(u32(none), []byte{3, 0}, factors, atEntry), entry(u32(0), body))},
		"debug_frame version 4":  {cfi.DebugFrame, cat(entry(u32(none), []byte{4, 0, 8, 0}, factors, atEntry), entry(u32(0), body))},
		"debug_frame 64-bit":     {cfi.DebugFrame, cat(wide(u64(none), []byte{4, 0, 8, 0}, factors, atEntry), wide(u64(0), body))},
	} {
		t.Run(name, func(t *testing.T) {
			wantPush16(t, mustNew(cfi.Section{Arch: machine.AMD64, Format: c.format, Data: c.data}), funcStart)
		})
	}
}

func TestIndexIsNotBelievedBlindly(t *testing.T) {
	const indexAddr = 0x7000
	withEmpty := withFDE(plainCIE, funcStart, 0)
	data := withFDE(withEmpty, funcStart, 0x20, push16)
	header := func(count uint64, fdes ...int) []byte {
		h := cat([]byte{1, 0x03, 0x03, 0x3b}, u32(sectionAddr), u32(count))
		for _, offset := range fdes {
			h = cat(h, u32(1<<32+funcStart-indexAddr), u32(uint64(sectionAddr+offset-indexAddr)))
		}
		return h
	}
	for name, index := range map[string][]byte{
		"right":           header(1, len(withEmpty)),
		"lists the empty": header(1, len(plainCIE)),
		"lists a CIE":     header(1, 0),
		"points outside":  header(1, 1<<20),
		"count too high":  header(1<<30, len(withEmpty)),
		"has no table":    cat([]byte{1, 0x03, 0xff, 0xff}, u32(sectionAddr)),
		"zeroed":          make([]byte, 20),
	} {
		t.Run(name, func(t *testing.T) {
			wantPush16(t, mustNew(cfi.Section{Arch: machine.AMD64, Data: data, Addr: sectionAddr, Index: index, IndexAddr: indexAddr}), funcStart)
		})
	}
}

func TestMalformedEntryCostsOnlyItself(t *testing.T) {
	var manyColumns []byte
	for reg := range uint64(300) {
		manyColumns = cat(manyColumns, op(0x07, uleb(reg)))
	}
	for want, program := range map[string][]byte{
		"unknown instruction 0x3f":    op(0x3f),
		"unknown instruction 0x2d":    op(0x2d), // arm64 only
		"no remembered row":           op(0x0b),
		"cut short":                   op(0x0c, uleb(rsp)),
		"goes backwards":              op(0x01, u64(1)),
		"limit of 1024 rows":          []byte(strings.Repeat("\x0a", 1025)),
		"limit of 256 registers":      manyColumns,
		"limit of 65535 bytes":        op(0x0f, block(make([]byte, 1<<16))),
		"has an operand out of range": op(0x07, uleb(1<<20)),
	} {
		table := x86Table(withFDE(withFDE(plainCIE, 0x500, 0x10, program), funcStart, 0x20, push16))
		err := table.Row(new(cfi.Row), 0x500)
		if e, ok := errors.AsType[*cfi.FormatError](err); !ok || !strings.Contains(e.Reason, want) || e.Offset < uint64(len(plainCIE)+24) {
			t.Errorf("got %v, want a FormatError in the program with %q", err, want)
		}
		wantPush16(t, table, funcStart)
		rows, errs := 0, 0
		for _, err := range table.Rows() {
			rows++
			if err != nil {
				errs++
			}
		}
		if rows != 3 || errs != 1 {
			t.Errorf("%s: Rows gave %d items with %d errors, want 3 with 1", want, rows, errs)
		}
	}
}

func FuzzTable(f *testing.F) {
	program := cat(push16, op(0x0a), op(0x80|rbp, uleb(2)), op(0x44), op(0x0f, block(op(0x77, sleb(8)), op(0x06))), op(0x42), op(0x0b))
	f.Add(withFDE(plainCIE, funcStart, 0x20, program), []byte{}, false, uint64(funcStart+6))
	for _, s := range fixtureSections(f) {
		f.Add(s.Data, s.Index, s.Format == cfi.DebugFrame, s.Addr)
	}
	f.Fuzz(func(t *testing.T, data, index []byte, debug bool, addr uint64) {
		s := cfi.Section{Arch: machine.Arch(1 + addr%3), Data: data, Addr: addr, Index: index, IndexAddr: addr - uint64(len(index))}
		if debug {
			s.Format = cfi.DebugFrame
		}
		table, addrs := mustNew(s), []uint64{addr}
		for row, err := range table.Rows() {
			if err == nil && (row.Start >= row.End || row.Start < row.FuncStart || row.End > row.FuncEnd) {
				t.Fatalf("row %+v is empty or outside its function", row)
			} else if err == nil && len(addrs) < 50 {
				addrs = append(addrs, row.Start)
			}
		}
		for _, addr := range addrs {
			before := machine.NewRegs(s.Arch, addr, 0x100)
			regs := before
			if outcome, _ := table.Step(&regs, &machine.Bytes{Addr: 0x100, Data: data}, addr); outcome == machine.Declined && regs != before {
				t.Fatal("a declined step changed the registers")
			}
		}
	})
}

// BenchmarkFDEs indexes a section that has no .eh_frame_hdr, and looks up each function once.
func BenchmarkFDEs(b *testing.B) {
	for _, n := range []uint64{50_000, 500_000} {
		section := slices.Clone(plainCIE)
		for i := range n {
			section = append(section, entry(u32(uint64(len(section)+4)), u64(funcStart+i*0x20), u64(0x20), push16)...)
		}
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			var row cfi.Row
			for b.Loop() {
				table := x86Table(section)
				for i := range n {
					if err := table.Row(&row, funcStart+i*0x20+5); err != nil {
						b.Fatal(err)
					}
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(uint64(b.N)*n), "ns/FDE")
		})
	}
}

package pclntab

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/sourceline"
)

// Places in the file that tinyProgram makes. An address equals its offset.
const (
	tinyHeader = 0x80
	tinyTree   = 0x180
	tinyModule = 0x1c0
	tinyText   = 0x1000
)

// tinyProgram returns an ELF file with no sections and one function, of 16 bytes.
// The second half is inlined, from a call at offset callSite.
func tinyProgram(callSite uint32) []byte {
	file := make([]byte, tinyModule+8*moduleWords)
	put := func(at int, value any) int {
		n, err := binary.Encode(file[at:], le, value)
		if err != nil {
			panic(err)
		}
		return at + n
	}
	put(0, elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64),
		Version: 1, Phoff: 64, Phentsize: 56, Phnum: 1,
	})
	put(64, elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_W), Filesz: uint64(len(file)), Memsz: uint64(len(file))})

	at := put(tinyHeader, []uint64{magic120 | 1<<48 | 8<<56, 1, 1, 0}) + 5*8
	for i, part := range []any{
		[]byte("main.f\x00main.g[go.shape.int]\x00"),
		[]uint32{0},
		[]byte("a.go\x00"),
		[]byte{
			0,
			2, 16, 0, // 1: depth and file are 0
			22, 8, 20, 8, 0, // 4: lines 10 and 20
			0, 8, 2, 8, 0, // 9: inline index -1 and 0
		},
		[]uint32{
			0, 12, 16, // the index
			0, 0, 0, 0, 1, 1, 4, 3, 0, 9, 4 << 24, // the record
			0, 0, 9, // pcdata
			^uint32(0), ^uint32(0), ^uint32(0), 0, // funcdata
		},
	} {
		put(tinyHeader+32+8*i, uint64(at-tinyHeader))
		at = put(at, part)
	}
	put(put(tinyTree, []uint32{0, 7, callSite, 19}), []byte(buildInfoMagic))
	put(tinyModule, moduleData{
		wordHeader: tinyHeader, wordNames: tinyHeader + headerSize,
		wordMinPC: tinyText, wordText: tinyText, wordFuncData120: tinyTree,
	})
	return file
}

func TestInlineTree(t *testing.T) {
	nameAlone := []sourceline.Location{{Function: "main.f", Linkage: "main.f", Offset: 9}}
	for name, c := range map[string]struct {
		callSite uint32
		want     []sourceline.Location
		err      error
	}{
		"sound": {4, []sourceline.Location{
			{Function: "main.g[...]", Linkage: "main.g[go.shape.int]", File: "a.go", Line: 20, StartLine: 19, Inlined: true},
			{Function: "main.f", Linkage: "main.f", File: "a.go", Line: 10, StartLine: 9, Offset: 9},
		}, nil},
		"cycle":   {12, nameAlone, errInlineDepth},
		"outside": {16, nameAlone, errInlineTree},
	} {
		_, table := mustFind(t, tinyProgram(c.callSite))
		got, err := table.Resolve(nil, tinyText+9)
		if diff := cmp.Diff(c.want, got); diff != "" || !errors.Is(err, c.err) {
			t.Errorf("%s: error %v, want %v\n%s", name, err, c.err, diff)
		}
	}
}

// A Go program that is held as data has a header, but no module data points to it.
func TestEmbeddedProgramIsNotTaken(t *testing.T) {
	file := tinyProgram(4)
	le.PutUint64(file[tinyModule:], 0x400000+tinyHeader)
	f, err := objfile.Parse("program", file)
	if err != nil {
		t.Fatal(err)
	}
	if table, err := find(f); table != nil || err != nil {
		t.Errorf("got %v, %v; want neither", table, err)
	}
}

func TestOtherFilesCostNoAllocation(t *testing.T) {
	file, err := os.ReadFile("../../testbins/sframe/v1-x86-64.so")
	if err != nil {
		t.Fatal(err)
	}
	f, err := objfile.Parse("library", file)
	if err != nil {
		t.Fatal(err)
	}
	allocs := testing.AllocsPerRun(10, func() {
		if table, err := find(f); table != nil || err != nil {
			t.Errorf("got %v, %v; want neither", table, err)
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func FuzzTable(f *testing.F) {
	f.Add(tinyProgram(4))
	old := tinyProgram(4)
	le.PutUint32(old[tinyHeader:], magic118)
	f.Add(old)
	f.Add(tinyProgram116("a.s"))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := objfile.Parse("program", data)
		if err != nil {
			return
		}
		table, _ := find(file)
		if table == nil {
			return
		}
		for fn := range table.Functions() {
			for _, addr := range []uint64{fn.Start, fn.Start + 9, fn.End - 1} {
				locs, _ := table.Resolve(nil, addr)
				if n := len(locs); n > maxInlineDepth+1 || (n > 0 && locs[n-1].Inlined) {
					t.Fatalf("%#x has locations %+v", addr, locs)
				}
			}
		}
	})
}

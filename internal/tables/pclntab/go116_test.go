package pclntab

import (
	"encoding/binary"
	"slices"
	"testing"

	"example.com/unspool/sourceline"
)

// tinyProgram116 is tinyProgram with the table of Go 1.16, and the given source file.
func tinyProgram116(source string) []byte {
	file := tinyProgram(4)
	clear(file[tinyHeader:tinyTree])
	put := func(at int, value any) int {
		n, err := binary.Encode(file[at:], le, value)
		if err != nil {
			panic(err)
		}
		return at + n
	}
	at := put(tinyHeader, []uint64{magic116 | 1<<48 | 8<<56, 1, 1}) + 5*8
	for i, part := range []any{
		[]byte("main.f\x00main.g\x00"),
		[]uint32{0},
		[]byte(source + "\x00"),
		[]byte{0, 2, 16, 0, 22, 8, 20, 8, 0, 0, 8, 2, 8, 0}, // as in tinyProgram
		[]uint32{
			tinyText, 0, 24, 0, tinyText + 16, 0, // the index
			tinyText, 0, 0, 0, 0, 1, 1, 4, 4, 0, 4 << 24, // the record
			0, 0, 9, 0, // pcdata
			0,                             // padding
			0, 0, 0, 0, 0, 0, tinyTree, 0, // funcdata
		},
	} {
		put(tinyHeader+24+8*i, uint64(at-tinyHeader))
		at = put(at, part)
	}
	put(put(tinyTree, []uint32{0xffff, 0, 10, 7, 4}), []byte(buildInfoMagic))
	put(tinyModule, moduleData{wordHeader: tinyHeader, wordNames: tinyHeader + 64, wordMinPC: tinyText})
	return file
}

func TestGo116(t *testing.T) {
	for source, flags := range map[string]Flags{"a.go": 0, "a.s": Asm} {
		_, table := mustFind(t, tinyProgram116(source))
		got, err := table.Resolve(nil, tinyText+9)
		want := []sourceline.Location{
			{Function: "main.g", Linkage: "main.g", File: source, Line: 20, Inlined: true},
			{Function: "main.f", Linkage: "main.f", File: source, Line: 10, Offset: 9},
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
		if r, _ := table.Lookup(tinyText); r.Flags != flags || !table.IsGo116() {
			t.Errorf("%s: got flags %#x, want %#x", source, r.Flags, flags)
		}
	}
}

package codeflow

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"example.com/unspool/machine"
)

const textStart = 0x100000

// blankText returns size bytes of x86-64 code, each of which is a ret.
func blankText(size int) []byte { return bytes.Repeat([]byte{0xc3}, size) }

// The opcodes that putTransfer takes.
const callOpcode, jumpOpcode = 0xe8, 0xe9

// putTransfer writes a direct call or jump between two offsets.
func putTransfer(code []byte, opcode byte, from, to int) {
	code[from] = opcode
	binary.LittleEndian.PutUint32(code[from+1:], uint32(to-from-5))
}

func TestUnitBounds(t *testing.T) {
	const size = 0x4000
	code := blankText(size)
	putTransfer(code, callOpcode, 0x10, 0x1000)
	putTransfer(code, callOpcode, 0x20, 0x2000)
	putTransfer(code, callOpcode, 0x30, 0x3000)
	code[0x2000] = 0x5b // pop %rbx, with which no function begins

	for _, test := range []struct {
		name        string
		stubs       bool
		entry, addr uint64
		known, want Bounds
	}{
		{name: "between called functions", addr: 0x2800, want: Bounds{Start: 0x1000, End: 0x3000, Named: true}},
		{name: "at a called function", addr: 0x3000, want: Bounds{Start: 0x3000, End: size, Named: true}},
		{name: "before any", addr: 0x100, want: Bounds{End: 0x1000}},
		{name: "after the entry point", entry: 0x2400, addr: 0x2800, want: Bounds{Start: 0x2400, End: 0x3000, Named: true}},
		{name: "a PLT", stubs: true, addr: 0x2800, known: Bounds{Start: 0x2800, End: 0x2810}, want: Bounds{End: size, Closed: true}},
		{name: "a small gap", addr: 0x1000, known: Bounds{Start: 0xf00, End: 0x1100}, want: Bounds{Start: 0xf00, End: 0x1100}},
		{name: "a symbol", entry: 0x2400, addr: 0x2800, known: Bounds{End: size, Whole: true}, want: Bounds{End: size, Whole: true}},
	} {
		inText := func(b Bounds) Bounds {
			b.Start += textStart
			b.End += textStart
			return b
		}
		src := Source{Arch: machine.AMD64, Texts: []Text{{Addr: textStart, Code: code, Stubs: test.stubs}}}
		src.Bounds = func(uint64) Bounds { return inText(test.known) }
		if test.entry != 0 {
			src.Entry = textStart + test.entry
		}
		got, ok := New(src).unitBounds(textStart+test.addr, Bounds{})
		if !ok || got != inText(test.want) {
			t.Errorf("%s: got %+v, want %+v", test.name, got, inText(test.want))
		}
	}
}

func TestIndexOfLargeProgramKeepsOnlyLongJumps(t *testing.T) {
	code := blankText(300 << 10)
	putTransfer(code, callOpcode, 0x10, 0x1000)
	putTransfer(code, callOpcode, 0x20, 0x2000)
	putTransfer(code, jumpOpcode, 0x1100, 0x0800)
	putTransfer(code, jumpOpcode, 0x1200, 0x1800)
	putTransfer(code, jumpOpcode, 0x1300, 0x2800)
	got := New(Source{Arch: machine.AMD64, Texts: []Text{{Code: code}}}).indexed().jumps
	want := []jump{{from: 0x1100, to: 0x0800}, {from: 0x1300, to: 0x2800}}
	if !slices.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestIndexReadsCallsOfTwoInstructions(t *testing.T) {
	var code []byte
	for _, word := range []uint32{
		0x00001317, 0x010300e7, // auipc t1, 1; jalr 16(t1)
		0x00002317, 0x000580e7, // auipc t1, 2; jalr a1
		0x00850313, 0x000300e7, // addi t1, a0, 8; jalr t1
	} {
		code = binary.LittleEndian.AppendUint32(code, word)
	}
	got := New(Source{Arch: machine.RISCV64, Texts: []Text{{Addr: textStart, Code: code}}}).indexed().called
	if want := []uint64{textStart + 0x1010}; !slices.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

// The index reads all of a file's code, which one question should seldom cost.
func TestIndexIsBuiltOnlyIfNeeded(t *testing.T) {
	function := []byte{0x53, 0xff, 0xd6, 0x5b, 0xc3}  // push %rbx; call *%rsi; pop %rbx; ret
	noReturn := []byte{0x53, 0xff, 0xd6}              // push %rbx; call *%rsi
	coldPart := []byte{0xff, 0xd6}                    // call *%rsi
	foreign := []byte{0x48, 0x8b, 0x1f, 0xc3}         // mov (%rdi),%rbx; ret
	callsLeaf := []byte{0xe8, 1, 0, 0, 0, 0xc3, 0xc3} // call 1f; ret; 1: ret
	symbol := Bounds{Named: true, Whole: true}
	for _, test := range []struct {
		name   string
		code   []byte
		known  Bounds
		needed bool
	}{
		{"a small gap that makes sense alone", function, Bounds{}, false},
		{"one with a thunk", []byte{0xc3, 0xff, 0x67, 0x08}, Bounds{}, false}, // ret; jmp *8(%rdi)
		{"one that calls a leaf with no frame", slices.Concat(function, callsLeaf), Bounds{}, false},
		{"a small gap that may be a cold part", noReturn, Bounds{}, true},
		{"a function with a symbol", noReturn, symbol, false},
		{"one that ignores the ABI", foreign, symbol, false},
		{"a cold part with a symbol", coldPart, symbol, true},
		{"a table's entry", coldPart, Bounds{Named: true, Whole: true, Closed: true}, false},
	} {
		a := New(Source{Arch: machine.AMD64, Texts: []Text{{Addr: textStart, Code: test.code}}})
		test.known.Start, test.known.End = textStart, textStart+uint64(len(test.code))
		a.rowAt(textStart, test.known)
		if built := a.index != nil; built != test.needed {
			t.Errorf("%s: index built: %v", test.name, built)
		}
	}
}

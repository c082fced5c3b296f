package codeflow

import (
	"bytes"
	"slices"
	"testing"

	"example.com/unspool/internal/unwinding/rule"
	"example.com/unspool/machine"
)

// A handler that runs in its neighbour's frame gets that frame without a pass over
// all of a large program. A cold part may be anywhere, and takes the pass.
func TestLargeProgramIsIndexedOnlyForSplitParts(t *testing.T) {
	// sub $40,%rsp; call leaf; jmp handler; leaf: ret
	function := []byte{0x48, 0x83, 0xec, 0x28, 0xe8, 2, 0, 0, 0, 0xeb, 1, 0xc3}
	handler := []byte{0xff, 0xd6} // call *%rsi
	code := slices.Concat(function, handler, bytes.Repeat([]byte{0xcc}, largeProgram))
	handlerStart := textStart + uint64(len(function))
	for symbol, wantIndex := range map[string]bool{"Builtins_AddHandler": false, "parse.cold": true} {
		bounds := func(addr uint64) Bounds {
			if addr < handlerStart {
				return Bounds{Start: textStart, End: handlerStart, Named: true, Whole: true, Unsplit: true}
			}
			end := handlerStart + uint64(len(handler))
			return Bounds{Start: handlerStart, End: end, Named: true, Whole: true, Unsplit: !mayBeSplitPart(symbol)}
		}
		a := New(Source{Arch: machine.AMD64, Texts: []Text{{Addr: textStart, Code: code}}, Bounds: bounds})
		var got rule.Rule
		if !a.Rule(&got, handlerStart) || got.CFA.Offset != 48 {
			t.Errorf("%s: the CFA is %+v, want rsp+48", symbol, got.CFA)
		}
		if built := a.index != nil; built != wantIndex {
			t.Errorf("%s: index built: %v", symbol, built)
		}
	}
}

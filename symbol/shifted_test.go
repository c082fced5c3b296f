package symbol_test

import (
	"errors"
	"testing"

	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

func TestShiftedDebugFile(t *testing.T) {
	// The same objects, linked again at another address, are what prelink would make.
	relinked := func(kind, place string) string {
		return kind + withID + detach + compile + kind + place + withID + "strip prog; " + link
	}
	for name, script := range map[string]string{
		"library, far":         relinked("-shared -fPIC ", "-Wl,-Ttext-segment=0x3000000000 "),
		"program, by a page":   relinked("-no-pie ", "-Wl,-Ttext-segment=0x401000 "),
		"program, downwards":   relinked("-no-pie ", "-Wl,-Ttext-segment=0x200000 "),
		"only .text, by a bit": "-Wl,-Ttext=0x8000 " + relinked("", "-Wl,-Ttext=0x8040 "),
		"all but its DWARF":    withID + detach + "strip prog; objcopy --change-addresses 0x20 prog.debug; " + link,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := build(t, compile+script)
			p.wantLines(basic)
			p.check(p.module(), &symbol.Options{NoLines: true}, marks{3: "worker"}, false)
			if err := symbol.SaveIndex(t.Context(), p.path("index"), p.module(), nil); err != nil {
				t.Fatal(err)
			}
			p.check(open(t, module.Ref{Path: p.path("index")}), nil, basic, true)
		})
	}
}

func TestShiftedDebugFileOfOtherCodeIsRefused(t *testing.T) {
	p := build(t, compile+withID+detach+compile+"-O1 -Wl,-Ttext-segment=0x1000 "+withID+"strip -g prog; "+link)
	if err := p.wantError(3, "worker", "other addresses and sizes"); !errors.Is(err, module.ErrMismatch) {
		t.Errorf("got %v, want ErrMismatch", err)
	}
}

package stacks

import (
	"strings"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

func newWalker() *Tracer {
	return NewTracer(Options{Unwinder: unwind.New(nil), Symbolizer: symbol.New(nil)})
}

func at(m module.Mapping, pc uint64, exact bool) *capture.Sample {
	return &capture.Sample{Thread: unwind.Thread{
		Space:    (*module.Space)(nil).Map(m),
		Recorded: []unwind.Frame{{PC: pc, Method: unwind.Recorded, Exact: exact}},
	}}
}

func TestSitesAreSharedByModuleNotByAddress(t *testing.T) {
	f, store := testbins.Get(t, machine.AMD64, "calls-gcc"), module.NewStore(nil)
	t.Cleanup(func() { _ = store.Close() })
	named := store.Module(module.Ref{Path: f.Program})
	stripped := store.Module(module.Ref{Path: testbins.Get(t, f.Arch, "calls-stripped").Program})
	pc, w := f.Frames[0].PC, newWalker()
	site := func(m *module.Module, bias, pc uint64, exact bool) *Site {
		const base = 0x400000 // where the file's first byte is linked
		return w.Unwind(at(module.Mapping{Start: base + bias, End: base + bias + 0x1000, Module: m}, pc+bias, exact)).Sites[0]
	}

	first := site(named, 0, pc, true)
	if first.Locations[0].Function != f.Frames[0].Function || first.ELFAddr != pc {
		t.Fatalf("got %+v", first)
	}
	if site(named, 1<<30, pc, true) != first {
		t.Error("the module was resolved again at another load address")
	}
	if other := site(stripped, 0, pc, true); other.Named() {
		t.Errorf("another module at the same address got %+v", other)
	}
	// This return address is looked up at pc too, but is one byte further on.
	want, _ := first.Offset()
	if next := site(named, 0, pc+1, false); next.ELFAddr != pc+1 {
		t.Errorf("got %+v", next)
	} else if got, known := next.Offset(); !known || got != want+1 {
		t.Errorf("offset %d, want %d", got, want+1)
	}
}

type longNames struct{ name string }

func (r longNames) Resolve(dst []symbol.Location, _ uint64) ([]symbol.Location, error) {
	return append(dst, symbol.Location{Function: r.name}), nil
}

func TestSitesAreBounded(t *testing.T) {
	const nameSize = 64 << 10
	jit, w := module.Mapping{Start: 1, End: 1 << 20, Resolver: longNames{strings.Repeat("x", nameSize)}}, newWalker()
	for pc := range uint64(4 * maxSiteBytes / nameSize) {
		if st := w.Unwind(at(jit, pc+1, true)); !st.Sites[0].Named() || len(w.sites.byKey) > maxSiteBytes/nameSize {
			t.Fatalf("after %d addresses, %d sites are kept", pc+1, len(w.sites.byKey))
		}
	}
}

func TestWarmWalkDoesNotAllocate(t *testing.T) {
	w, s := newWalker(), at(module.Mapping{Start: 1, End: 100, Resolver: longNames{"f"}}, 50, true)
	if n := testing.AllocsPerRun(100, func() { w.Unwind(s) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

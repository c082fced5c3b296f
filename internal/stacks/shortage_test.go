package stacks

import (
	"bytes"
	"os"
	"syscall"
	"testing"

	"example.com/unspool/internal/testbins"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// A starvedReader fails for as long as err is set.
type starvedReader struct {
	*bytes.Reader
	err error
}

func (r *starvedReader) ReadAt(p []byte, offset int64) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	return r.Reader.ReadAt(p, offset)
}

func TestShortageIsNotRemembered(t *testing.T) {
	fixture := testbins.Get(t, machine.AMD64, "calls-gcc")
	image, err := os.ReadFile(fixture.Program)
	if err != nil {
		t.Fatal(err)
	}
	store, reader := module.NewStore(nil), &starvedReader{bytes.NewReader(image), syscall.EMFILE}
	defer func() { _ = store.Close() }()
	space := new(module.Space).Map(module.Mapping{Start: 0x1000, End: 0x2000, Module: store.Image("prog", reader, reader.Size())})
	tracer, frame := NewTracer(Options{Symbolizer: symbol.New(nil)}), unwind.Frame{PC: 0x1010, Exact: true}
	if site := tracer.siteOf(space, frame); site.places[0].BuildID != "" {
		t.Errorf("without descriptors, the build ID is %s", site.places[0].BuildID)
	}
	reader.err = nil
	if site := tracer.siteOf(space, frame); string(site.places[0].BuildID) != fixture.BuildID {
		t.Errorf("afterwards, the site is %+v", site)
	}
}

package stacks

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// linkedAt is where the first byte of each fixture's file is linked.
const linkedAt = 0x400000

func defaults() Options {
	return Options{Unwinder: unwind.New(nil), Symbolizer: symbol.New(nil)}
}

func newStore(t *testing.T) *module.Store {
	store := module.NewStore(nil)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func spaceOf(m module.Mapping) *module.Space { return (*module.Space)(nil).Map(m) }

// loaded returns a process that has loaded m, bias bytes above where it is linked.
func loaded(m *module.Module, bias uint64) *module.Space {
	return spaceOf(module.Mapping{Start: linkedAt + bias, End: linkedAt + bias + 0x1000, Module: m})
}

// placeAt traces a stack of one frame, and returns its outermost function.
func placeAt(ctx context.Context, tracer *Tracer, space *module.Space, pc uint64, exact bool) *Place {
	var st Stack
	tracer.Trace(ctx, &st, &capture.Sample{Thread: unwind.Thread{
		Space:    space,
		Recorded: []unwind.Frame{{PC: pc, Method: unwind.Recorded, Exact: exact}},
	}})
	return InlineChain(st.Frames).Outermost().Place
}

func TestPlacesAreSharedByModuleNotByAddress(t *testing.T) {
	f, store := testbins.Get(t, machine.AMD64, "calls-gcc"), newStore(t)
	named := store.Module(module.Ref{Path: f.Program})
	stripped := store.Module(module.Ref{Path: testbins.Get(t, f.Arch, "calls-stripped").Program})
	pc, tracer := f.Frames[0].PC, NewTracer(defaults())

	first := placeAt(t.Context(), tracer, loaded(named, 0), pc, true)
	if first.Function != f.Frames[0].Function || first.ELFAddr != pc || first.FileOffset != pc-linkedAt {
		t.Fatalf("got %+v", first)
	}
	if placeAt(t.Context(), tracer, loaded(named, 1<<30), pc+1<<30, true) != first {
		t.Error("the module was resolved again at another load address")
	}
	if other := placeAt(t.Context(), tracer, loaded(stripped, 0), pc, true); other.Function != "" {
		t.Errorf("another module at the same address got %+v", other)
	}
}

// The return address pc+1 is looked up at pc too, but is one byte further on.
func TestReturnAddressIsNotTakenForTheInstructionBeforeIt(t *testing.T) {
	f := testbins.Get(t, machine.AMD64, "calls-gcc")
	space := loaded(newStore(t).Module(module.Ref{Path: f.Program}), 0)
	pc, tracer := f.Frames[0].PC, NewTracer(defaults())

	interrupted := placeAt(t.Context(), tracer, space, pc, true)
	returned := placeAt(t.Context(), tracer, space, pc+1, false)
	if returned.ELFAddr != pc+1 || !returned.HasOffset() || returned.Offset != interrupted.Offset+1 {
		t.Errorf("after %+v\ngot %+v", interrupted, returned)
	}
}

type longNames struct{ name string }

func (r longNames) Resolve(dst []symbol.Location, _ uint64) ([]symbol.Location, error) {
	return append(dst, symbol.Location{Function: r.name}), nil
}

func TestSitesAreBounded(t *testing.T) {
	const nameSize = 64 << 10
	jit := spaceOf(module.Mapping{Start: 1, End: 1 << 20, Resolver: longNames{strings.Repeat("x", nameSize)}})
	tracer := NewTracer(defaults())
	for pc := range uint64(4 * maxSiteBytes / nameSize) {
		place := placeAt(t.Context(), tracer, jit, pc+1, true)
		if place.Function == "" || len(tracer.sites.byKey) > maxSiteBytes/nameSize {
			t.Fatalf("after %d addresses, %d sites are kept", pc+1, len(tracer.sites.byKey))
		}
	}
}

func TestModulesAreBounded(t *testing.T) {
	opts := defaults()
	opts.Prepare = func(context.Context, *module.Module) bool { return true }
	store, tracer := newStore(t), NewTracer(opts)
	for i := range maxModules + 10 {
		m := store.Module(module.Ref{Path: fmt.Sprint("/absent/", i)})
		placeAt(t.Context(), tracer, loaded(m, 0), linkedAt, true)
	}
	if len(tracer.modules) > maxModules || len(tracer.prepared) > maxModules {
		t.Errorf("%d modules are kept, and %d known as prepared", len(tracer.modules), len(tracer.prepared))
	}
}

// A server gives the same answer to every question.
type server struct {
	path     string
	err      error
	requests int
}

func (s *server) Fetch(context.Context, module.BuildID, module.Artifact) (string, error) {
	s.requests++
	return s.path, s.err
}

func TestDownloaderGivesUp(t *testing.T) {
	for _, c := range []struct {
		err                error
		requests, warnings int
	}{
		// A server that merely lacks the files is asked for each program and its debug file, in silence.
		{fs.ErrNotExist, 20, 0},
		{errors.New("forbidden"), maxFetchFailures, maxFetchFailures + 1},
	} {
		remote, warnings := &server{err: c.err}, 0
		downloader := Downloader{Fetcher: remote, Warn: func(error) { warnings++ }}
		opts := defaults()
		opts.Prepare = downloader.Prepare
		store, tracer := newStore(t), NewTracer(opts)
		for i := range 10 {
			m := store.Module(module.Ref{Path: "/absent", BuildID: module.BuildID(fmt.Sprintf("%08x", i))})
			placeAt(t.Context(), tracer, loaded(m, 0), linkedAt, true)
			placeAt(t.Context(), tracer, loaded(m, 0), linkedAt, true)
		}
		if remote.requests != c.requests || warnings != c.warnings {
			t.Errorf("%v: %d requests and %d warnings, want %+v", c.err, remote.requests, warnings, c)
		}
	}
}

func TestFetchThatWasPutOffStillNamesLaterStacks(t *testing.T) {
	f := testbins.Get(t, machine.AMD64, "calls-gcc")
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for name, c := range map[string]struct {
		ctx         context.Context
		pausedUntil time.Time
	}{
		"cancelled": {ctx: cancelled},
		"paused":    {ctx: t.Context(), pausedUntil: time.Now().Add(time.Hour)},
	} {
		downloader := Downloader{Fetcher: &server{path: f.Program}, pausedUntil: c.pausedUntil}
		opts := defaults()
		opts.Prepare = downloader.Prepare
		tracer := NewTracer(opts)
		space := loaded(newStore(t).Module(module.Ref{Path: "/absent", BuildID: module.BuildID(f.BuildID)}), 0)

		before := placeAt(c.ctx, tracer, space, f.Frames[0].PC, true)
		downloader.pausedUntil = time.Time{}
		after := placeAt(t.Context(), tracer, space, f.Frames[0].PC, true)
		if before.Function != "" || after.Function != f.Frames[0].Function {
			t.Errorf("%s: got %q and then %q", name, before.Function, after.Function)
		}
	}
}

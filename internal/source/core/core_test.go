package core_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/capturetest"
	"example.com/unspool/internal/testing/coretest"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

func TestFixtureCores(t *testing.T) {
	for _, f := range capturetest.FixturesWithCores(t) {
		t.Run(f.String(), func(t *testing.T) {
			o := capturetest.ReadPath(t, f.Core, capture.Options{})
			s := o.Only(t)
			capturetest.WantWholeStack(t, s, f)
			if s.Arch != f.Arch || s.Name != f.Name || s.Signal != 11 || s.PID == 0 || s.TID != s.PID || o.Warnings != "" {
				t.Errorf("got %v %q, signal %d, IDs %d and %d, warnings %q", s.Arch, s.Name, s.Signal, s.PID, s.TID, o.Warnings)
			}
			capturetest.WantWholeStack(t, capturetest.ReadStream(t, capturetest.SnapshotOf(t, s), capture.Options{}).Only(t), f)
		})
	}
}

// A core that is cut anywhere says so, and gives no frame that is wrong.
func TestCutCore(t *testing.T) {
	for _, f := range capturetest.FixturesWithCores(t) {
		whole := capturetest.Contents(t, f.Core)
		for size := 100; size < len(whole); size += size/8 + 1 {
			o := capturetest.ReadStream(t, whole[:size], capture.Options{Executable: f.Program})
			capturetest.WantText(t, fmt.Sprintf("what %d bytes of %v give", size, f), fmt.Sprint(o.Warnings, o.Err), "cut short")
			for _, s := range o.Samples {
				pcs, end := capturetest.Walk(s)
				if !slices.Equal(pcs, f.PCs()[:min(len(pcs), len(f.PCs()))]) || end.Reason == unwind.Complete && len(pcs) < len(f.PCs()) {
					t.Errorf("%d bytes of %v give %#x (%v)", size, f, pcs, end)
				}
			}
		}
	}
}

func TestSparseCutCore(t *testing.T) {
	f := testbins.Get(t, machine.AMD64, "calls-gcc")
	data := capturetest.Contents(t, f.Core)
	clear(data[len(data)/2:])
	o := capturetest.ReadStream(t, data, capture.Options{Executable: f.Program})
	capturetest.WantText(t, "the warning", o.Warnings, "cut short", "full size")
	pcs, end := capturetest.Walk(o.Only(t))
	if capturetest.WantText(t, "the end", end.String(), "cut short"); len(pcs) != 1 {
		t.Errorf("got %#x", pcs)
	}
}

func TestCoreMemoryAfterTheFileIsGone(t *testing.T) {
	f := testbins.Get(t, machine.AMD64, "signals-gcc")
	path := capturetest.PutFile(t, filepath.Join(t.TempDir(), "core"), capturetest.Contents(t, f.Core))
	r, err := capture.Open(path, module.NewStore(nil), &capture.Options{Executable: f.Program})
	if err != nil {
		t.Fatal(err)
	}
	var s *capture.Sample
	for sample, err := range r.Samples() {
		if err != nil {
			t.Fatal(err)
		}
		s = sample.Clone()
	}
	frames, _ := capturetest.Unwinder.Append(nil, &s.Thread)
	mainStack := frames[len(frames)-1].SP
	if done, total := r.Progress(); done != total || total == 0 || r.Format() != capture.Core {
		t.Errorf("progress is %d of %d in a %v", done, total, r.Format())
	}

	if err := os.Truncate(path, 0); err != nil {
		t.Fatal(err)
	}
	const beyondAnyCache = 64 << 10
	_, err = s.Thread.Memory.ReadMemory(make([]byte, beyondAnyCache), mainStack-beyondAnyCache)
	capturetest.WantRefusal(t, err, "truncated while in use")

	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := s.Thread.Memory.ReadMemory(make([]byte, 8), mainStack); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("after Close, reading gives %v", err)
	}
	if pcs, _ := capturetest.Walk(s); len(pcs) < 6 || !slices.Equal(pcs, f.PCs()[:len(pcs)]) {
		t.Errorf("after Close, the copied stack gives %#x", pcs)
	}
}

// sveCore has the register sets of <asm/ptrace.h>: user_pac_mask, and
// user_sve_header, whose second word holds the vector length and the flags.
func sveCore() *coretest.Core {
	const sve, pac, streaming, live = 0x405, 0x406, 0x40b, 1 << 32
	regs := map[string]uint64{"pc": 0x1000, "sp": 0x2000}
	return &coretest.Core{Arch: machine.ARM64, PID: 5, Signal: 6, Threads: []coretest.Thread{
		{TID: 7, Regs: regs, Notes: []coretest.Note{{Type: sve, Data: capturetest.Words(0, 32)}, {Type: streaming, Data: capturetest.Words(0, 64)}, {Type: pac, Data: capturetest.Words(1, 0x7f<<48)}}},
		{TID: 5, Regs: regs, Notes: []coretest.Note{{Type: sve, Data: capturetest.Words(0, 32)}, {Type: streaming, Data: capturetest.Words(0, 64|live)}}},
		{TID: 6, Regs: regs},
	}}
}

func TestRegisterSetsBelongToTheirThread(t *testing.T) {
	o := capturetest.ReadStream(t, sveCore().Bytes(), capture.Options{})
	for _, samples := range [][]*capture.Sample{o.Samples, capturetest.ReadStream(t, capturetest.SnapshotOf(t, o.Samples...), capture.Options{}).Samples} {
		var got []string
		for _, s := range samples {
			vg, _ := s.Thread.Regs.Get(46)
			got = append(got, fmt.Sprintf("%d/%d signal %d vg %d mask %#x", s.PID, s.TID, s.Signal, vg, s.Thread.PACMask))
		}
		want := []string{"5/7 signal 6 vg 4 mask 0x7f000000000000", "5/5 signal 0 vg 8 mask 0x0", "5/6 signal 0 vg 0 mask 0x0"}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// linkedCore has no NT_FILE. Its program has only headers, and the list of its
// libraries is a ring of two.
func linkedCore(t testing.TB) *coretest.Core {
	const program, data, library = 0x10000, 0x20000, 0x40000
	image, err := binary.Append(nil, binary.LittleEndian, struct {
		elf.Header64
		Segments [2]elf.Prog64
	}{
		elf.Header64{Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1}, Entry: 0x100, Phoff: 64, Phentsize: 56, Phnum: 2},
		[2]elf.Prog64{{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_X), Filesz: 0x1000}, {Type: uint32(elf.PT_DYNAMIC), Vaddr: data - program}},
	})
	if err != nil {
		t.Fatal(err)
	}
	lists := append(capturetest.Words(
		uint64(elf.DT_DEBUG), data+16,
		1, data+32, // r_debug
		program, 0, data, data+64, // link_map
		library, data+96, library+0x2000, data+32,
	), "/no/such/lib.so"...)
	return &coretest.Core{
		Arch: machine.RISCV64, Name: "app", Aux: [][2]uint64{{3, program + 64}, {9, program + 0x100}},
		Threads: []coretest.Thread{{Regs: map[string]uint64{"pc": library + 0x1010, "x2": data}}},
		Segments: []coretest.Segment{
			{Start: program, End: program + 0x1000, Flags: elf.PF_R | elf.PF_X, Data: image},
			{Start: data, End: data + 0x1000, Flags: elf.PF_R | elf.PF_W, Data: lists},
			{Start: library + 0x1000, End: library + 0x2000, Flags: elf.PF_R | elf.PF_X},
		},
	}
}

func TestLinkMapNamesAMissingLibrary(t *testing.T) {
	s := capturetest.ReadStream(t, linkedCore(t).Bytes(), capture.Options{}).Only(t)
	var got []string
	for m := range s.Thread.Space.All() {
		got = append(got, fmt.Sprintf("%#x+%#x %s", m.Start, m.Offset, m.Name))
	}
	if want := []string{"0x10000+0x0 app", "0x41000+0x1000 /no/such/lib.so"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	capturetest.WantNoModule(t, s, fs.ErrNotExist)
}

func TestLinkMapCannotMultiplySegments(t *testing.T) {
	const data, library, entries, segments = 0x20000, 0x100000, 600, 256
	c := linkedCore(t)
	lists := capturetest.Words(uint64(elf.DT_DEBUG), data+16, 1, data+64, 'x', 0, 0, 0)
	for i := range uint64(entries) { // all are the one library, "x"
		lists = append(lists, capturetest.Words(library, data+32, 0, data+64+32*(i+1))...)
	}
	header := elf.Header64{Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1}, Phoff: 64, Phentsize: 56, Phnum: segments}
	image, _ := binary.Append(nil, binary.LittleEndian, header)
	image, _ = binary.Append(image, binary.LittleEndian, slices.Repeat([]elf.Prog64{{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_X), Filesz: 1}}, segments))
	c.Segments[1].Data, c.Segments[1].End = lists, data+0x8000
	c.Segments[2] = coretest.Segment{Start: library, End: library + 0x4000, Flags: elf.PF_R, Data: image}
	capturetest.WantText(t, "the warning", capturetest.ReadStream(t, c.Bytes(), capture.Options{}).Warnings, "limit of 131072 executable segments")
}

func TestCoreWithoutItsProgram(t *testing.T) {
	for _, f := range capturetest.FixturesWithCores(t) {
		t.Run(f.String(), func(t *testing.T) {
			// The page of the program that a core keeps has all of a fixture's code, so
			// the stack may well be found without the file.
			wantUnused := func(s *capture.Sample, cause error) {
				t.Helper()
				m, _ := s.Thread.Space.Find(f.PCs()[0])
				pcs, _ := capturetest.Walk(s)
				saved, _ := capturetest.Walk(capturetest.ReadStream(t, capturetest.SnapshotOf(t, s), capture.Options{}).Only(t))
				if _, err := m.Module.Info(); !errors.Is(err, cause) || !slices.Equal(pcs, f.PCs()[:len(pcs)]) || !slices.Equal(saved, pcs) {
					t.Errorf("got %#x, and %#x from its snapshot, with a module that gives %v", pcs, saved, err)
				}
			}
			core := capturetest.Contents(t, f.Core)
			wantUnused(capturetest.ReadStream(t, core, capture.Options{}).Only(t), fs.ErrNotExist)

			wrong := capturetest.ReadStream(t, core, capture.Options{Executable: testbins.Get(t, f.Arch, "calls-clang").Program})
			wantUnused(wrong.Only(t), module.ErrMismatch)
			capturetest.WantText(t, "the warning", wrong.Warnings, "that ran")
		})
	}
}

// largeCore has a mapping of generated code and a stack for each thread, whose
// frame pointer leads to one more frame.
func largeCore(threads, mappings int) []byte {
	const code, stacks = 1 << 32, 1 << 40
	c := coretest.Core{Arch: machine.AMD64}
	for i := range uint64(mappings) {
		c.Segments = append(c.Segments, coretest.Segment{Start: code + i<<13, End: code + i<<13 + 4096, Flags: elf.PF_X, Path: fmt.Sprint("/memfd:jit", i)})
	}
	for i := range uint64(threads) {
		sp, pc := stacks+i<<13, code+uint64(mappings-1)<<13
		c.Segments = append(c.Segments, coretest.Segment{Start: sp, End: sp + 4096, Flags: elf.PF_R | elf.PF_W, Data: capturetest.Words(0, code+i%4000+1)})
		c.Threads = append(c.Threads, coretest.Thread{TID: int(i), Regs: map[string]uint64{"rip": pc, "rsp": sp, "rbp": sp}})
	}
	return c.Bytes()
}

func TestCoreWithMoreSegmentsThanTheHeaderCounts(t *testing.T) {
	const mappings = 70_000
	data := largeCore(2, mappings)
	for name, data := range map[string][]byte{"whole": data, "without the count": data[:len(data)-64]} {
		o := capturetest.ReadStream(t, data, capture.Options{})
		if len(o.Samples) != 2 {
			t.Fatalf("%s: %d samples, %v", name, len(o.Samples), o.Err)
		}
		last := o.Samples[1]
		if pcs, _ := capturetest.Walk(last); len(pcs) != 2 || len(slices.Collect(last.Thread.Space.All())) != mappings {
			t.Errorf("%s: frames %#x", name, pcs)
		}
	}
	binary.LittleEndian.PutUint32(data[len(data)-20:], 1<<30)
	capturetest.WantRefusal(t, capturetest.ReadStream(t, data, capture.Options{}).Err, "segments", "limit of 2097152")
}

func TestCoreCannotRepeatItself(t *testing.T) {
	data := largeCore(3, 1)
	const notes, size = 64, 56
	copy(data[notes+size:], data[notes:][:size])
	o := capturetest.ReadStream(t, data, capture.Options{})
	if capturetest.WantText(t, "the warning", o.Warnings, "1 damaged program header"); len(o.Samples) != 3 {
		t.Errorf("with its notes listed twice: %d threads, want 3", len(o.Samples))
	}

	file := coretest.Segment{Start: 0x1000, End: 0x2000, Flags: elf.PF_X, Path: "/lib.so"}
	c := coretest.Core{Arch: machine.AMD64, Threads: make([]coretest.Thread, 1), Segments: []coretest.Segment{file, file, file}}
	capturetest.WantText(t, "the warning", capturetest.ReadStream(t, c.Bytes(), capture.Options{}).Warnings, "2 entries overlap")
}

func TestCoreThatClaimsToBeHuge(t *testing.T) {
	data := largeCore(1, 1)
	const secondSegmentOffset = 64 + 2*56 + 8
	binary.LittleEndian.PutUint64(data[secondSegmentOffset:], 1<<50)
	endless := io.MultiReader(bytes.NewReader(data), capturetest.Repeat(strings.Repeat("\x00", 4096)))
	_, err := capture.NewReader(endless, module.NewStore(nil), nil)
	capturetest.WantRefusal(t, err, "limit of 256 GiB")
}

// BenchmarkScale shows that cost is linear: the time for each thread or mapping
// should be the same at ten times the size.
func BenchmarkScale(b *testing.B) {
	for _, size := range [][2]int{{1_000, 1}, {10_000, 1}, {1, 10_000}, {1, 100_000}} {
		core := largeCore(size[0], size[1])
		for kind, data := range map[string][]byte{"core": core, "snapshot": capturetest.SnapshotOf(b, capturetest.ReadStream(b, core, capture.Options{}).Samples...)} {
			b.Run(fmt.Sprintf("%s/threads=%d/mappings=%d", kind, size[0], size[1]), func(b *testing.B) {
				for b.Loop() {
					r, err := capture.NewReader(bytes.NewReader(data), module.NewStore(nil), nil)
					if err != nil {
						b.Fatal(err)
					}
					for s, err := range r.Samples() {
						if err != nil {
							b.Fatal(err)
						}
						capturetest.Walk(s)
					}
					_ = r.Close()
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*max(size[0], size[1])), "ns/each")
			})
		}
	}
}

package capture_test

import (
	"bytes"
	"compress/gzip"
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

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/coretest"
	"example.com/unspool/machine"
	"example.com/unspool/module"
	"example.com/unspool/unwind"
)

func TestFixtureCores(t *testing.T) {
	for _, f := range fixturesWithCores(t) {
		t.Run(f.String(), func(t *testing.T) {
			o := readPath(t, f.Core, capture.Options{})
			s := o.only(t)
			wantWholeStack(t, s, f)
			if s.Arch != f.Arch || s.Name != f.Name || s.Signal != 11 || s.PID == 0 || s.TID != s.PID || o.warnings != "" {
				t.Errorf("got %v %q, signal %d, IDs %d and %d, warnings %q", s.Arch, s.Name, s.Signal, s.PID, s.TID, o.warnings)
			}
			wantWholeStack(t, readStream(t, snapshotOf(t, s), capture.Options{}).only(t), f)
		})
	}
}

var compressors = map[string]func(io.Writer) (io.WriteCloser, error){
	"gzip": func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriter(w), nil },
	"zstd": func(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w) },
	"xz":   func(w io.Writer) (io.WriteCloser, error) { return xz.NewWriter(w) },
}

func compressed(t testing.TB, kind string, data []byte) []byte {
	var out bytes.Buffer
	w, err := compressors[kind](&out)
	if err == nil {
		_, err = w.Write(data)
		err = errors.Join(err, w.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestCompressedInput(t *testing.T) {
	f := testbins.Get(t, machine.RISCV64, "signals-gcc")
	opts := capture.Options{Executable: f.Program}
	for kind := range compressors {
		for _, path := range []string{f.Core, f.Snapshot} {
			t.Run(kind+"/"+filepath.Base(path), func(t *testing.T) {
				data := compressed(t, kind, contents(t, path))
				wantWholeStack(t, readStream(t, data, opts).only(t), f)
				wantWholeStack(t, readStream(t, compressed(t, "gzip", data), opts).only(t), f)
				wantWholeStack(t, readPath(t, putFile(t, filepath.Join(t.TempDir(), "x"), data), opts).only(t), f)

				cut := readStream(t, data[:len(data)*3/4], opts)
				wantText(t, "what a cut file gives", fmt.Sprint(cut.warnings, cut.err), "cut short")
			})
		}
	}
	t.Run("bad checksum", func(t *testing.T) {
		data := compressed(t, "gzip", contents(t, f.Core))
		data[len(data)-8] ^= 1
		wantRefusal(t, readStream(t, data, opts).err, "gzip", "checksum")
	})
}

func TestForeignInput(t *testing.T) {
	f := testbins.Get(t, machine.AMD64, "calls-gcc")
	patched := func(offset int, b ...byte) string {
		core := contents(t, f.Core)
		copy(core[offset:], b)
		return string(core)
	}
	nested := []byte("{}")
	for range 4 {
		nested = compressed(t, "gzip", nested)
	}
	for _, c := range []struct {
		data, cause string
		isFormat    bool
	}{
		{"", "empty", true},
		{"\n\n", "empty", true},
		{"# notes\n{}", `not a core, perf.data or snapshot: it starts with "# notes\n{}"`, true},
		{`{"name":"package"}`, `the key "snapshot"`, true},
		{`[{"snapshot":1}]`, "JSON array", true},
		{"\xff\xfe{\x00", "UTF-16", true},
		{"\xcf\xfa\xed\xfe\x07\x00\x00\x01", "Mach-O", true},
		{"MZ\x90\x00", "PE", true},
		{string(contents(t, f.Program)), "executable", true},
		{patched(elf.EI_CLASS, 1), "32-bit", false},
		{patched(elf.EI_DATA, 2), "big-endian", false},
		{patched(18, byte(elf.EM_PPC64)), "EM_PPC64", false},
		{patched(18, byte(elf.EM_AARCH64)), "NT_PRSTATUS note has 336 bytes", false},
		{patched(0)[:40], "cut short", false},
		{patched(0)[:200], "cut short", false},
		{string(nested), "limit of 3 times", false},
		{"\x28\xb5\x2f\xfd\x00\xa8\x01\x00\x00", "limit of 512 MiB", false},
		{"\xfd7zXZ\x00\x00\x01\x69\x22\xde\x36\x02\x00\x21\x01\x28\x00\x00\x00\xe6\xa0\x11\xb3", "limit of 512 MiB", false},
	} {
		t.Run(c.cause, func(t *testing.T) {
			path := putFile(t, filepath.Join(t.TempDir(), "input"), []byte(c.data))
			err := readPath(t, path, capture.Options{}).err
			if wantRefusal(t, err, path+": ", c.cause); errors.Is(err, capture.ErrFormat) != c.isFormat {
				t.Errorf("%v: is ErrFormat should be %v", err, c.isFormat)
			}
		})
	}
	if err := readPath(t, filepath.Join(t.TempDir(), "absent"), capture.Options{}).err; !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gives %v", err)
	}
}

// A core that is cut anywhere says so, and gives no frame that is wrong.
func TestCutCore(t *testing.T) {
	for _, f := range fixturesWithCores(t) {
		whole := contents(t, f.Core)
		for size := 100; size < len(whole); size += size/8 + 1 {
			o := readStream(t, whole[:size], capture.Options{Executable: f.Program})
			wantText(t, fmt.Sprintf("what %d bytes of %v give", size, f), fmt.Sprint(o.warnings, o.err), "cut short")
			for _, s := range o.samples {
				pcs, end := walk(s)
				if !slices.Equal(pcs, f.PCs()[:min(len(pcs), len(f.PCs()))]) || end.Reason == unwind.Complete && len(pcs) < len(f.PCs()) {
					t.Errorf("%d bytes of %v give %#x (%v)", size, f, pcs, end)
				}
			}
		}
	}
}

func TestSparseCutCore(t *testing.T) {
	f := testbins.Get(t, machine.AMD64, "calls-gcc")
	data := contents(t, f.Core)
	clear(data[len(data)/2:])
	o := readStream(t, data, capture.Options{Executable: f.Program})
	wantText(t, "the warning", o.warnings, "cut short", "full size")
	pcs, end := walk(o.only(t))
	if wantText(t, "the end", end.String(), "cut short"); len(pcs) != 1 {
		t.Errorf("got %#x", pcs)
	}
}

func TestCoreMemoryAfterTheFileIsGone(t *testing.T) {
	f := testbins.Get(t, machine.AMD64, "signals-gcc")
	path := putFile(t, filepath.Join(t.TempDir(), "core"), contents(t, f.Core))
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
	frames, _ := sharedUnwinder.Append(nil, &s.Thread)
	mainStack := frames[len(frames)-1].SP
	if done, total := r.Progress(); done != total || total == 0 || r.Format() != capture.Core {
		t.Errorf("progress is %d of %d in a %v", done, total, r.Format())
	}

	if err := os.Truncate(path, 0); err != nil {
		t.Fatal(err)
	}
	const beyondAnyCache = 64 << 10
	_, err = s.Thread.Memory.ReadMemory(make([]byte, beyondAnyCache), mainStack-beyondAnyCache)
	wantRefusal(t, err, "truncated while in use")

	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := s.Thread.Memory.ReadMemory(make([]byte, 8), mainStack); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("after Close, reading gives %v", err)
	}
	if pcs, _ := walk(s); len(pcs) < 6 || !slices.Equal(pcs, f.PCs()[:len(pcs)]) {
		t.Errorf("after Close, the copied stack gives %#x", pcs)
	}
}

func words(values ...uint64) (b []byte) {
	for _, v := range values {
		b = binary.LittleEndian.AppendUint64(b, v)
	}
	return b
}

// sveCore has the register sets of <asm/ptrace.h>: user_pac_mask, and
// user_sve_header, whose second word holds the vector length and the flags.
func sveCore() *coretest.Core {
	const sve, pac, streaming, live = 0x405, 0x406, 0x40b, 1 << 32
	regs := map[string]uint64{"pc": 0x1000, "sp": 0x2000}
	return &coretest.Core{Arch: machine.ARM64, PID: 5, Signal: 6, Threads: []coretest.Thread{
		{TID: 7, Regs: regs, Notes: []coretest.Note{{Type: sve, Data: words(0, 32)}, {Type: streaming, Data: words(0, 64)}, {Type: pac, Data: words(1, 0x7f<<48)}}},
		{TID: 5, Regs: regs, Notes: []coretest.Note{{Type: sve, Data: words(0, 32)}, {Type: streaming, Data: words(0, 64|live)}}},
		{TID: 6, Regs: regs},
	}}
}

func TestRegisterSetsBelongToTheirThread(t *testing.T) {
	o := readStream(t, sveCore().Bytes(), capture.Options{})
	for _, samples := range [][]*capture.Sample{o.samples, readStream(t, snapshotOf(t, o.samples...), capture.Options{}).samples} {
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
	lists := append(words(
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
	s := readStream(t, linkedCore(t).Bytes(), capture.Options{}).only(t)
	var got []string
	for m := range s.Thread.Space.All() {
		got = append(got, fmt.Sprintf("%#x+%#x %s", m.Start, m.Offset, m.Name))
	}
	if want := []string{"0x10000+0x0 app", "0x41000+0x1000 /no/such/lib.so"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	wantNoModule(t, s, fs.ErrNotExist)
}

func TestLinkMapCannotMultiplySegments(t *testing.T) {
	const data, library, entries, segments = 0x20000, 0x100000, 600, 256
	c := linkedCore(t)
	lists := words(uint64(elf.DT_DEBUG), data+16, 1, data+64, 'x', 0, 0, 0)
	for i := range uint64(entries) { // all are the one library, "x"
		lists = append(lists, words(library, data+32, 0, data+64+32*(i+1))...)
	}
	header := elf.Header64{Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1}, Phoff: 64, Phentsize: 56, Phnum: segments}
	image, _ := binary.Append(nil, binary.LittleEndian, header)
	image, _ = binary.Append(image, binary.LittleEndian, slices.Repeat([]elf.Prog64{{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_X), Filesz: 1}}, segments))
	c.Segments[1].Data, c.Segments[1].End = lists, data+0x8000
	c.Segments[2] = coretest.Segment{Start: library, End: library + 0x4000, Flags: elf.PF_R, Data: image}
	wantText(t, "the warning", readStream(t, c.Bytes(), capture.Options{}).warnings, "limit of 131072 executable segments")
}

func TestCoreWithoutItsProgram(t *testing.T) {
	for _, f := range fixturesWithCores(t) {
		t.Run(f.String(), func(t *testing.T) {
			// The page of the program that a core keeps has all of a fixture's code, so
			// the stack may well be found without the file.
			wantUnused := func(s *capture.Sample, cause error) {
				t.Helper()
				m, _ := s.Thread.Space.Find(f.PCs()[0])
				pcs, _ := walk(s)
				saved, _ := walk(readStream(t, snapshotOf(t, s), capture.Options{}).only(t))
				if _, err := m.Module.Info(); !errors.Is(err, cause) || !slices.Equal(pcs, f.PCs()[:len(pcs)]) || !slices.Equal(saved, pcs) {
					t.Errorf("got %#x, and %#x from its snapshot, with a module that gives %v", pcs, saved, err)
				}
			}
			core := contents(t, f.Core)
			wantUnused(readStream(t, core, capture.Options{}).only(t), fs.ErrNotExist)

			wrong := readStream(t, core, capture.Options{Executable: testbins.Get(t, f.Arch, "calls-clang").Program})
			wantUnused(wrong.only(t), module.ErrMismatch)
			wantText(t, "the warning", wrong.warnings, "that ran")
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
		c.Segments = append(c.Segments, coretest.Segment{Start: sp, End: sp + 4096, Flags: elf.PF_R | elf.PF_W, Data: words(0, code+i%4000+1)})
		c.Threads = append(c.Threads, coretest.Thread{TID: int(i), Regs: map[string]uint64{"rip": pc, "rsp": sp, "rbp": sp}})
	}
	return c.Bytes()
}

func TestCoreWithMoreSegmentsThanTheHeaderCounts(t *testing.T) {
	const mappings = 70_000
	data := largeCore(2, mappings)
	for name, data := range map[string][]byte{"whole": data, "without the count": data[:len(data)-64]} {
		o := readStream(t, data, capture.Options{})
		if len(o.samples) != 2 {
			t.Fatalf("%s: %d samples, %v", name, len(o.samples), o.err)
		}
		last := o.samples[1]
		if pcs, _ := walk(last); len(pcs) != 2 || len(slices.Collect(last.Thread.Space.All())) != mappings {
			t.Errorf("%s: frames %#x", name, pcs)
		}
	}
	binary.LittleEndian.PutUint32(data[len(data)-20:], 1<<30)
	wantRefusal(t, readStream(t, data, capture.Options{}).err, "segments", "limit of 2097152")
}

func TestCoreCannotRepeatItself(t *testing.T) {
	data := largeCore(3, 1)
	const notes, size = 64, 56
	copy(data[notes+size:], data[notes:][:size])
	o := readStream(t, data, capture.Options{})
	if wantText(t, "the warning", o.warnings, "1 damaged program header"); len(o.samples) != 3 {
		t.Errorf("with its notes listed twice: %d threads, want 3", len(o.samples))
	}

	file := coretest.Segment{Start: 0x1000, End: 0x2000, Flags: elf.PF_X, Path: "/lib.so"}
	c := coretest.Core{Arch: machine.AMD64, Threads: make([]coretest.Thread, 1), Segments: []coretest.Segment{file, file, file}}
	wantText(t, "the warning", readStream(t, c.Bytes(), capture.Options{}).warnings, "2 entries overlap")
}

func TestCoreThatClaimsToBeHuge(t *testing.T) {
	data := largeCore(1, 1)
	const secondSegmentOffset = 64 + 2*56 + 8
	binary.LittleEndian.PutUint64(data[secondSegmentOffset:], 1<<50)
	endless := io.MultiReader(bytes.NewReader(data), &repeated{text: strings.Repeat("\x00", 4096)})
	_, err := capture.NewReader(endless, module.NewStore(nil), nil)
	wantRefusal(t, err, "limit of 256 GiB")
}

// BenchmarkScale shows that cost is linear: the time for each thread or mapping
// should be the same at ten times the size.
func BenchmarkScale(b *testing.B) {
	for _, size := range [][2]int{{1_000, 1}, {10_000, 1}, {1, 10_000}, {1, 100_000}} {
		core := largeCore(size[0], size[1])
		for kind, data := range map[string][]byte{"core": core, "snapshot": snapshotOf(b, readStream(b, core, capture.Options{}).samples...)} {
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
						walk(s)
					}
					_ = r.Close()
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*max(size[0], size[1])), "ns/each")
			})
		}
	}
}

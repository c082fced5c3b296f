package gsym

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/unspool/internal/tables/index"
)

// Package symbol holds this package against llvm-gsymutil. These tests need no tool.

// A stretch is the frames of [start, end), each as "FUNCTION FILE LINE", innermost first.
type stretch struct {
	start, end uint64
	frames     []string
}

var sample = []stretch{
	{0x1000, 0x1004, []string{"outer /src/a.c 10"}},
	{0x1004, 0x1008, []string{"first /src/a.h 900", "outer /src/a.c 11"}},
	{0x1008, 0x1100, []string{"leaf /b.h 3", "first /src/a.h 901", "outer /src/a.c 11"}},
	{0x1100, 0x1200, []string{"second b.h 5", "outer /src/a.c 12"}},
	{0x1200, 0x1204, []string{"first /src/a.h 899", "outer /src/a.c 11"}},
	{0x1204, 0x1208, []string{"outer - 0"}},
	{0x1208, 0x120c, []string{"next //odd//c.c 4000000000"}},
	{0x2000, 0x2010, []string{"bare - 0"}},
}

func encode(t testing.TB, all []stretch) []byte {
	t.Helper()
	b := NewBuilder()
	for _, s := range all {
		var frames []index.Frame
		for _, text := range s.frames {
			f := index.Frame{Function: &index.Function{}}
			if _, err := fmt.Sscan(text, &f.Function.Symbol, &f.File, &f.Line); err != nil {
				t.Fatal(err)
			}
			f.File = strings.TrimPrefix(f.File, "-")
			frames = append(frames, f)
		}
		b.Add(s.start, s.end, frames)
	}
	data, err := b.Encode(&index.Module{BuildID: strings.Repeat("ab", 32)})
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func lookUp(data []byte, addr uint64) (frames []string, err error) {
	table, err := Open(data, func(int64) {})
	if err != nil {
		return nil, err
	}
	err = table.Lookup(addr, func(f index.Frame) {
		name, file := "-", "-"
		if f.Function != nil {
			name = f.Function.Symbol
		}
		if f.File != "" {
			file = f.File
		}
		frames = append(frames, fmt.Sprint(name, " ", file, " ", f.Line))
	})
	return frames, err
}

func TestFramesReadBack(t *testing.T) {
	// The last function decides how wide the table of addresses is.
	for width, far := range map[byte]uint64{2: 0x3000, 4: 1 << 20, 8: 1 << 40} {
		all := append(slices.Clone(sample), stretch{far, far + 1, []string{"far z.c 1"}})
		data := encode(t, all)
		if data[6] != width || BuildID(data[:HeadSize]) != strings.Repeat("ab", 20) {
			t.Errorf("the header is %x, want a width of %d", data[:HeadSize], width)
		}
		for _, s := range append(all, stretch{0, 0x1000, nil}, stretch{0x120c, 0x2000, nil}, stretch{far + 1, 0, nil}) {
			for _, addr := range []uint64{s.start, s.end - 1} {
				if got, err := lookUp(data, addr); !slices.Equal(got, s.frames) || err != nil {
					t.Errorf("%#x gives %q, %v; want %q", addr, got, err, s.frames)
				}
			}
		}
	}
}

func TestFunctionWithoutASizeReachesToTheNext(t *testing.T) {
	data := encode(t, []stretch{{0x10, 0x14, []string{"label - 0"}}, {0x40, 0x44, []string{"next - 0"}}})
	const infoOffsets = HeadSize + 4 // after two addresses of one byte, and padding
	le.PutUint32(data[le.Uint32(data[infoOffsets:]):], 0)
	if got, err := lookUp(data, 0x3f); !slices.Equal(got, []string{"label - 0"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestFunctionWithoutLinesHasNoInlinedCalls(t *testing.T) {
	data := encode(t, sample[:2])
	const infoOffsets, firstRecord = HeadSize + 4, 8
	le.PutUint32(data[le.Uint32(data[infoOffsets:])+firstRecord:], 99) // a kind of record that is passed over
	if got, err := lookUp(data, 0x1004); !slices.Equal(got, []string{"outer - 0"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestBadFilesAreRefused(t *testing.T) {
	data := encode(t, sample)
	want := func(data []byte, addr uint64, words string) {
		t.Helper()
		if _, err := lookUp(data, addr); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%d bytes give %v, want %q", len(data), err, words)
		}
	}
	for size := len(magic); size < len(data); size++ {
		want(data[:size], 0x1000, "cut short")
	}
	want(slices.Concat([]byte(swappedMagic), data[4:]), 0, "big-endian")
	want(slices.Concat(data[:4], []byte{2}, data[5:]), 0, "version 2")
	want(slices.Concat(data[:6], []byte{3}, data[7:]), 0, "impossible")
	want(encode(t, []stretch{{1, 2, slices.Repeat([]string{"f f.c 1"}, maxDepth+1)}}), 1, "limit of 2048")

	b := NewBuilder()
	if _, err := b.Encode(&index.Module{}); err == nil {
		t.Error("a file with no function was written")
	}
	b.Add(0, 1<<32, []index.Frame{{Function: &index.Function{Symbol: "huge"}}})
	if _, err := b.Encode(&index.Module{}); err == nil || !strings.Contains(err.Error(), "4 GiB") {
		t.Errorf("a function of 4 GiB gives %v", err)
	}
}

func FuzzTable(f *testing.F) {
	f.Add(encode(f, sample), uint64(0x1008))
	f.Fuzz(func(t *testing.T, data []byte, addr uint64) {
		table, err := Open(data, func(int64) {})
		if err != nil {
			return
		}
		for _, addr := range []uint64{addr, 0x1004, 0x1100, 0x1208, 0x2000} {
			var last index.Frame
			if err := table.Lookup(addr, func(f index.Frame) { last = f }); err == nil && last.Inlined {
				t.Errorf("the outermost frame at %#x is inlined", addr)
			}
		}
		_ = table.Addresses(func(string, uint64) bool { return true })
	})
}

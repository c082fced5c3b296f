package index

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestChangedByteIsAnErrorAndNeverAWrongAnswer(t *testing.T) {
	data := sample(t)
	for at := 0; at < len(data); at++ {
		data[at] ^= 1 << (at % 8)
		if verifySample(t, data) == nil {
			t.Fatalf("a change at %d of %d went unnoticed", at, len(data))
		}
		data[at] ^= 1 << (at % 8)
		if at > HeadSize && at < len(data)-64 { // between the header and the checksums, a sample will do
			at += 200
		}
	}
}

// The search reads chunks before they are verified, and only a large index has some
// outside the first block.
func TestDamagedChunksNeverMislead(t *testing.T) {
	var all []stretch
	f := function("f", "", "f", 1)
	for i := range uint64(40000) {
		all = append(all, stretch{i * 4, i*4 + 4, []Frame{{Function: f, Line: uint32(i)}}})
	}
	whole := encode(t, all, nil, nil)
	chunks := mustOpen(t, whole).lines.chunks
	for _, chunk := range []uint32{chunks.Count / 2, chunks.Count - 1} {
		for _, fill := range []byte{0, 0xff} {
			data := slices.Clone(whole)
			copy(data[chunks.Offset+uint64(chunk)*chunkSize:], bytes.Repeat([]byte{fill}, 8))
			if err := verify(t, mustOpen(t, data).Lookup, all); !errors.Is(err, ErrDamaged) {
				t.Errorf("chunk %d filled with %#x: got %v", chunk, fill, err)
			}
		}
	}
}

func TestOnlyTheBlocksInUseAreVerified(t *testing.T) {
	data := sample(t)
	table := mustOpen(t, data)
	data[table.functions.records.Offset+table.functions.records.Size/2] ^= 1
	if err := table.Lookup(0x1050, func(Frame) {}); err != nil {
		t.Errorf("an address whose blocks are sound gives %v", err)
	}
	if err := verify(t, table.Lookup, sampleLines()); err == nil || !strings.Contains(err.Error(), "checksum") {
		t.Errorf("the others give %v", err)
	}
}

func TestWrongLengthIsRefused(t *testing.T) {
	data := sample(t)
	for size := len(magic); size < len(data); size += 1 + min(size, len(data)-size)/100 {
		if _, err := open(data[:size]); !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "cut short") {
			t.Fatalf("%d bytes of %d give %v", size, len(data), err)
		}
	}
	if _, err := open(append(data, 0)); !errors.Is(err, ErrDamaged) {
		t.Errorf("a further byte gives %v", err)
	}
}

// A copy that is half done has the start of one index, and the rest of another.
func TestBlocksOfAnotherIndexAreRefused(t *testing.T) {
	lines := sampleLines()
	lines[len(lines)-2].frames[0].File = "/src/22.c"
	data, other := sample(t), encode(t, lines, sampleSymbols(), sampleAddresses)
	if len(other) != len(data) {
		t.Fatalf("the test needs two indexes of one size, not %d and %d", len(data), len(other))
	}
	checksums := le.Uint64(data[16:])
	copy(data[blockSize:checksums], other[blockSize:])
	copy(data[checksums+checksumSize:], other[checksums+checksumSize:])
	if err := verifySample(t, data); !errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestLaterVersionIsRefused(t *testing.T) {
	data := sample(t)
	data[len(magic)] = 2
	if _, err := open(data); err == nil || !strings.Contains(err.Error(), "version 2") || BuildID(data) != "" {
		t.Errorf("got %v, and the build ID %q", err, BuildID(data))
	}
}

// partsOf returns the parts of an index, for assemble.
func partsOf(t *testing.T, data []byte) (parts []encodedPart) {
	t.Helper()
	h, _ := readHeader(data)
	places, err := mustOpen(t, data).readParts(&h)
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range places[partSegments:] {
		parts = append(parts, encodedPart{p.Count, data[p.Offset:][:p.Size]})
	}
	return parts
}

func TestUnknownPartIsPassedOverAndMissingOneIsNot(t *testing.T) {
	parts := partsOf(t, sample(t))
	more, _ := assemble(&sampleModule, append(parts, encodedPart{1, []byte("from a later release")}))
	if err := verifySample(t, more); err != nil {
		t.Error(err)
	}
	fewer, _ := assemble(&sampleModule, parts[:len(parts)-1])
	if _, err := open(fewer); !errors.Is(err, ErrDamaged) {
		t.Errorf("without its last part: %v", err)
	}
}

func TestLimits(t *testing.T) {
	wantLimit := func(err error, words string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), "limit of "+words) {
			t.Errorf("got %v, want the limit of %s", err, words)
		}
	}
	deep := []stretch{{1, 2, slices.Repeat([]Frame{{File: "f", Inlined: true}}, maxDepth+1)}}
	wantLimit(mustOpen(t, encode(t, deep, nil, nil)).Lookup(1, func(Frame) {}), "2048 levels")

	var b Builder
	b.AddAddress(strings.Repeat("x", maxName+1), 1)
	_, err := b.Encode(&Module{})
	wantLimit(err, "4194304 bytes")

	var all []stretch
	for i := range uint64(10) {
		all = append(all, stretch{i, i + 1, []Frame{{File: fmt.Sprint(strings.Repeat("x", 1000), i)}}})
	}
	table := mustOpen(t, encode(t, all, nil, nil))
	table.memory.left.Store(5000)
	wantLimit(verify(t, table.Lookup, all), "64 times")
}

// FuzzTable mends the checksums of its input, or nearly all would stop at those.
func FuzzTable(f *testing.F) {
	f.Add(encode(f, sampleLines()[:45], sampleSymbols(), sampleAddresses), uint64(0x103f))
	f.Add(encode(f, nil, nil, nil), uint64(0))
	f.Fuzz(func(t *testing.T, data []byte, addr uint64) {
		if h, err := readHeader(data); err == nil && h.Size <= uint64(len(data)) {
			data = appendChecksums(slices.Clone(data[:h.Size]), h.Stamp)
		}
		table, err := open(data)
		if err != nil {
			return
		}
		for _, addr := range []uint64{addr, 0, 0x1000, 0x101f, 0x103f, 0x1050, 0x1060, 0x2000, 0x2500} {
			for _, lookup := range []func(uint64, func(Frame)) error{table.Lookup, table.LookupSymbol} {
				var last Frame
				if err := lookup(addr, func(f Frame) { last = f }); err == nil && last.Inlined {
					t.Errorf("the outermost frame at %#x is inlined", addr)
				}
			}
		}
		_ = table.Addresses("numbered_1", func(string, uint64) bool { return true })
	})
}

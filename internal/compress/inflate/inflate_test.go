package inflate

import (
	"bytes"
	"compress/flate"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"hash/adler32"
	"io"
	"math"
	"math/rand/v2"
	"testing"
)

// sample mixes what makes every kind of symbol: noise with skewed frequencies,
// for long codes, and repeats of any length and distance.
func sample(rng *rand.Rand, size int) []byte {
	var b []byte
	for len(b) < size {
		if len(b) > 0 && rng.IntN(3) == 0 {
			distance := 1 + rng.IntN(min(len(b), 1<<rng.IntN(16)))
			for range 3 + rng.IntN(1<<rng.IntN(10)) {
				b = append(b, b[len(b)-distance])
			}
		}
		b = append(b, byte(rng.ExpFloat64()*16))
	}
	return b[:size]
}

func compress(t testing.TB, data []byte, level int, flushEvery int) []byte {
	var packed bytes.Buffer
	w, err := zlib.NewWriterLevel(&packed, level)
	if err != nil {
		t.Fatal(err)
	}
	for ; len(data) > flushEvery; data = data[flushEvery:] {
		_, _ = w.Write(data[:flushEvery])
		_ = w.Flush()
	}
	_, _ = w.Write(data)
	_ = w.Close()
	return packed.Bytes()
}

func decode(packed []byte, size int) ([]byte, error) {
	return New(packed, make([]byte, size+Slack)).Extend(math.MaxUint64)
}

func TestRoundTrip(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		data := sample(rng, rng.IntN(1<<rng.IntN(19)))
		level := []int{zlib.HuffmanOnly, zlib.NoCompression, 1, 6}[rng.IntN(4)]
		packed := compress(t, data, level, 100+rng.IntN(1<<18))
		if got, err := decode(packed, len(data)); err != nil || !bytes.Equal(got, data) {
			t.Fatalf("%d bytes at level %d: got %d bytes, %v", len(data), level, len(got), err)
		}
	}
}

func TestStopsAfterTheBlockThatIsNeeded(t *testing.T) {
	data := sample(rand.New(rand.NewPCG(3, 4)), 100_000)
	d := New(compress(t, data, 6, 10_000), make([]byte, len(data)+Slack))
	for _, n := range []uint64{1, 25_000, 100_000} {
		got, err := d.Extend(n)
		if want := (n + 9999) / 10_000 * 10_000; err != nil || !bytes.Equal(got, data[:want]) {
			t.Errorf("Extend(%d) gave %d bytes, %v; want %d", n, len(got), err, want)
		}
	}
}

func TestDamage(t *testing.T) {
	data := sample(rand.New(rand.NewPCG(5, 6)), 3000)
	for _, level := range []int{zlib.NoCompression, 6} {
		packed := compress(t, data, level, 1000)
		for n := range len(packed) {
			if got, err := decode(packed[:n], len(data)); err == nil || !bytes.HasPrefix(data, got) {
				t.Fatalf("level %d, cut to %d bytes: got %d bytes, %v", level, n, len(got), err)
			}
		}
		for _, size := range []int{0, len(data) - 1, len(data) + 1} {
			if _, err := decode(packed, size); !errors.Is(err, errSize) {
				t.Errorf("level %d, size %d: got %v", level, size, err)
			}
		}
	}
}

func TestChecksumIsVerifiedAtTheEnd(t *testing.T) {
	data := sample(rand.New(rand.NewPCG(11, 12)), 3000)
	// Nothing but the checksum can tell that a byte of a stored block has changed.
	packed := compress(t, data, zlib.NoCompression, 1000)
	packed[100] ^= 1
	d := New(packed, make([]byte, len(data)+Slack))
	if got, err := d.Extend(1); len(got) != 1000 || err != nil {
		t.Fatalf("the first block gave %d bytes, %v", len(got), err)
	}
	// The writer ends with an empty block, which asking for the exact size must pass.
	for _, n := range []int{len(data), 1} {
		if got, err := d.Extend(uint64(n)); len(got) != 0 || !errors.Is(err, errChecksum) {
			t.Errorf("Extend(%d) gave %d bytes, %v", n, len(got), err)
		}
	}
}

// withZlibFrame makes a zlib stream of a deflate stream that decodes to plain.
func withZlibFrame(deflated, plain []byte) []byte {
	stream := append([]byte{0x78, 0x9c}, deflated...)
	return binary.BigEndian.AppendUint32(stream, adler32.Checksum(plain))
}

// FuzzInflate holds the decoder against the standard library's.
func FuzzInflate(f *testing.F) {
	rng := rand.New(rand.NewPCG(7, 8))
	for _, level := range []int{zlib.HuffmanOnly, zlib.NoCompression, 6} {
		f.Add(compress(f, sample(rng, 2000), level, 900)[2:])
		f.Add(compress(f, []byte("abcabcabc"), level, 900)[2:])
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		const limit = 1 << 18
		unread := bytes.NewReader(raw)
		want, wantErr := io.ReadAll(io.LimitReader(flate.NewReader(unread), limit))
		got, err := decode(withZlibFrame(raw[:len(raw)-unread.Len()], want), len(want))
		if wantErr == nil && len(want) < limit && err != nil {
			t.Fatalf("a good stream was refused: %v", err)
		}
		if !bytes.HasPrefix(want, got) {
			t.Fatalf("the %d bytes differ from the %d wanted (%v)", len(got), len(want), wantErr)
		}
	})
}

func BenchmarkInflate(b *testing.B) {
	data := sample(rand.New(rand.NewPCG(9, 10)), 4<<20)
	packed, out := compress(b, data, 6, len(data)), make([]byte, len(data)+Slack)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		if _, err := New(packed, out).Extend(math.MaxUint64); err != nil {
			b.Fatal(err)
		}
	}
}

func TestChecksumAgreesWithTheLibrary(t *testing.T) {
	// Bytes of 0xff bring every lane closest to overflowing.
	const size = 2<<20 + 77
	for _, data := range [][]byte{bytes.Repeat([]byte{0xff}, size), sample(rand.New(rand.NewPCG(13, 14)), size)} {
		for _, n := range []int{0, 1, chunkSize - 1, chunkSize, chunkSize + 1, 5553, size} {
			if got, want := checksum(data[:n]), adler32.Checksum(data[:n]); got != want {
				t.Errorf("%d bytes: got %#x, want %#x", n, got, want)
			}
		}
	}
}

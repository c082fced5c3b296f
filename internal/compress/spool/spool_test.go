package spool

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"testing"
	"testing/iotest"
)

// patchy returns bytes that do not compress, with stretches of zeros among them.
func patchy(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for at := 1000; at+3*blockSize < size; at += 30 * blockSize {
		clear(data[at : at+3*blockSize])
	}
	return data
}

func TestReadsAsTheBytesDo(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	data := patchy(keptInMemory + keptInMemory/4 + 123)
	for name, f := range map[string]*File{
		"file":   OfFile(bytes.NewReader(data), int64(len(data))),
		"stream": OfStream(iotest.HalfReader(bytes.NewReader(data))),
	} {
		if size, err := f.Grow(MaxStream); size != int64(len(data)) || err != nil {
			t.Fatalf("%s: size %d, %v", name, size, err)
		}
		if f.stream != nil && f.stream.tail == nil {
			t.Error("the stream is all in memory")
		}
		random := rand.New(rand.NewPCG(1, 2))
		for i := range 500 {
			offset := random.IntN(len(data))
			if i%10 == 0 {
				offset = len(data) - i
			}
			got := make([]byte, 1+random.IntN(1<<random.IntN(18)))
			want := data[offset:min(offset+len(got), len(data))]
			n, err := f.ReadAt(got, int64(offset))
			if !bytes.Equal(got[:n], want) || (err != nil) != (n < len(got)) {
				t.Fatalf("%s: %d bytes at %d give %d, %v", name, len(got), offset, n, err)
			}
		}
		if err := f.Close(); err != nil {
			t.Error(err)
		}
		if _, err := f.ReadAt(make([]byte, 1), 0); !errors.Is(err, fs.ErrClosed) {
			t.Errorf("%s: after Close, got %v", name, err)
		}
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left %v behind", left)
	}
}

type zeroReader struct{}

func (zeroReader) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestZerosCostNothing(t *testing.T) {
	f := OfStream(zeroReader{})
	if size, err := f.Grow(1 << 30); size != 1<<30 || err != nil || f.stream.kept != 0 || len(f.stream.blocks) != 0 {
		t.Errorf("size %d, %v, with %d bytes kept", size, err, f.stream.kept)
	}
}

func TestWhatCameBeforeAnErrorStays(t *testing.T) {
	data := patchy(blockSize + 10)
	f := OfStream(io.MultiReader(bytes.NewReader(data), iotest.ErrReader(io.ErrClosedPipe)))
	if size, err := f.Grow(1 << 20); size != int64(len(data)) || !errors.Is(err, io.ErrClosedPipe) {
		t.Fatalf("size %d, %v", size, err)
	}
	if err := iotest.TestReader(io.NewSectionReader(f, 0, int64(len(data))), data); err != nil {
		t.Error(err)
	}
}

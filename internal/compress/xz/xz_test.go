package xz

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	library "github.com/ulikunitz/xz"

	"example.com/unspool/internal/testing/testenv"
)

// mixed has text, zeros, and noise that LZMA2 stores as it is.
func mixed(size int) (data []byte) {
	noise := make([]byte, size/3)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for i := 0; len(data) < size/3; i++ {
		data = fmt.Appendf(data, "line %d\n", i*i)
	}
	return slices.Concat(data, noise, make([]byte, size/3), data[:100])
}

func unpack(packed []byte) ([]byte, error) {
	return io.ReadAll(NewReader(bufio.NewReader(bytes.NewReader(packed)), 16<<20))
}

func TestReadsWhatXZWrites(t *testing.T) {
	data := mixed(600 << 10)
	var all, want []byte
	for _, flags := range []string{"-0", "-1 --check=crc32 --block-size=70000", "-0 --check=none", "-2 --check=sha256 -T2 --block-size=100001"} {
		cmd := testenv.Command(t, "", append([]string{testenv.Tool(t, "xz")}, strings.Fields(flags)...)...)
		cmd.Stdin = bytes.NewReader(data)
		packed, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		if got, err := unpack(packed); err != nil || !bytes.Equal(got, data) {
			t.Errorf("xz %s: got %d of %d bytes, %v", flags, len(got), len(data), err)
		}
		all, want = append(append(all, packed...), 0, 0, 0, 0), append(want, data...)
	}
	if got, err := unpack(all); err != nil || !bytes.Equal(got, want) {
		t.Errorf("joined: got %d of %d bytes, %v", len(got), len(want), err)
	}
}

func packed(t *testing.T, data []byte, dictionary int) []byte {
	var out bytes.Buffer
	w, err := library.WriterConfig{DictCap: dictionary, BlockSize: 400}.NewWriter(&out)
	if err == nil {
		_, err = w.Write(data)
		err = errors.Join(err, w.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestDamageIsNeverSilent(t *testing.T) {
	data := mixed(900)
	whole := packed(t, data, 4096)
	for i := 1; i < len(whole); i++ {
		if got, err := unpack(whole[:i]); !errors.Is(err, io.ErrUnexpectedEOF) || !bytes.HasPrefix(data, got) {
			t.Fatalf("cut at %d: %d bytes, %v", i, len(got), err)
		}
		for _, bit := range []byte{1, 0x40, 0x80} {
			damaged := slices.Clone(whole)
			damaged[i] ^= bit
			if got, err := unpack(damaged); err == nil && !bytes.Equal(got, data) {
				t.Fatalf("bit %#x of byte %d changes the data unnoticed", bit, i)
			}
		}
	}
}

func TestEveryDictionaryIsChecked(t *testing.T) {
	two := slices.Concat(packed(t, []byte("small"), 4096), packed(t, []byte("large"), 1<<20))
	if got, err := io.ReadAll(NewReader(bufio.NewReader(bytes.NewReader(two)), 1<<19)); string(got) != "small" || !errors.Is(err, ErrDictionary) {
		t.Errorf("got %q, %v", got, err)
	}
}

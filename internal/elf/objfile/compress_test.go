package objfile

import (
	"bytes"
	"compress/zlib"
	"debug/elf"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

// compressedFile has one section, which is header and then packed.
func compressedFile(method elf.CompressionType, size uint64, packed []byte) *ELF {
	data, _ := binary.Append(nil, binary.LittleEndian, elf.Chdr64{Type: uint32(method), Size: size})
	data = append(data, packed...)
	section := Section{Name: ".debug_info", Type: elf.SHT_PROGBITS, Flags: elf.SHF_COMPRESSED, Size: uint64(len(data))}
	return &ELF{Path: "prog", Sections: []Section{section}, data: data}
}

func packedForms(t *testing.T) (plain []byte, packed map[elf.CompressionType][]byte) {
	plain = make([]byte, 1<<20)
	rng := rand.New(rand.NewPCG(1, 1))
	for i := range plain {
		plain[i] = byte(rng.IntN(16))
	}
	var deflated bytes.Buffer
	w := zlib.NewWriter(&deflated)
	_, _ = w.Write(plain)
	z, err := zstd.NewWriter(nil)
	if err != nil || w.Close() != nil {
		t.Fatal("cannot compress", err)
	}
	return plain, map[elf.CompressionType][]byte{elf.COMPRESS_ZLIB: deflated.Bytes(), elf.COMPRESS_ZSTD: z.EncodeAll(plain, nil)}
}

func TestSectionIsInflatedAsFarAsNeeded(t *testing.T) {
	plain, forms := packedForms(t)
	for method, packed := range forms {
		f := compressedFile(method, uint64(len(plain)), packed)
		f.proof = &linkProof{crc: crc32.ChecksumIEEE(f.data)}
		if got, err := f.Prefix(".debug_info", 1000); len(got) < 1000 || len(got) > len(plain)/4 || !bytes.HasPrefix(plain, got) || err != nil {
			t.Errorf("%v: asked for 1000 bytes, got %d, %v", method, len(got), err)
		}
		if got, err := f.Section(".debug_info"); !bytes.Equal(got, plain) || err != nil {
			t.Errorf("%v: got %d bytes, %v", method, len(got), err)
		}

		f = compressedFile(method, uint64(len(plain)), packed[:len(packed)/2])
		got, err := f.Prefix(".debug_info", uint64(len(plain)))
		if got != nil || err == nil || !strings.Contains(err.Error(), "prog: section .debug_info") {
			t.Errorf("%v, cut in half: got %d bytes, %v", method, len(got), err)
		}
	}
}

func TestNoPartOfADamagedSectionIsGiven(t *testing.T) {
	plain, forms := packedForms(t)
	for method, packed := range forms {
		proof := crc32.ChecksumIEEE(compressedFile(method, uint64(len(plain)), packed).data)
		for _, at := range []int{500, len(packed) / 2, len(packed) - 1} {
			damaged := slices.Clone(packed)
			damaged[at] ^= 1
			for _, proof := range []*linkProof{nil, {crc: proof}} {
				f := compressedFile(method, uint64(len(plain)), damaged)
				f.proof = proof
				if got, err := f.Prefix(".debug_info", 1000); got != nil || !errors.Is(err, ErrDamaged) {
					t.Errorf("%v, damaged at %d: got %d bytes, %v", method, at, len(got), err)
				}
			}
		}
	}
}

func TestBadCompressionIsRefused(t *testing.T) {
	junk := slices.Repeat([]byte{0xff}, 100)
	for cause, f := range map[string]*ELF{
		"past the limit of 16777216": compressedFile(elf.COMPRESS_ZLIB, 1<<40, junk),
		"unknown compression type 9": compressedFile(9, 10, junk),
		"not a zlib stream":          compressedFile(elf.COMPRESS_ZLIB, 10, junk),
		"magic number":               compressedFile(elf.COMPRESS_ZSTD, 10, junk),
	} {
		if got, err := f.Section(".debug_info"); got != nil || err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %d bytes, %v; want an error with %q", len(got), err, cause)
		}
	}
}

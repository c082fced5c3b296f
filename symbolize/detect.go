package symbolize

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
)

// headSize is the most that is looked at to tell a profile from a log.
const headSize = 512

const gzipMagic = "\x1f\x8b"

// Detect reports whether r is for [Profile], and otherwise it is for [Log]. Content
// yields all of r, without any gzip around it. Detect waits for no more than the first
// line of a log.
//
// All that is not text counts as a profile, so that a damaged one is refused and
// not copied.
func Detect(r io.Reader) (content io.Reader, isProfile bool, err error) {
	head, content, err := peek(r)
	if err != nil {
		return nil, false, err
	}
	if bytes.HasPrefix(head, []byte(gzipMagic)) {
		inflated, err := gzip.NewReader(content)
		if err == nil {
			head, content, err = peek(gzipErrors{inflated})
		} else {
			err = errDamagedGzip(err)
		}
		if err != nil {
			return nil, false, err
		}
	}
	if bytes.HasPrefix(head, []byte(elf.ELFMAG)) {
		return nil, false, errors.New("it is an ELF file, not a log or a profile")
	}
	return content, isTextProfile(head) || isGperftoolsCPU(head) || isBinary(head), nil
}

// gzipErrors says where its reader's errors come from.
type gzipErrors struct{ r io.Reader }

func (g gzipErrors) Read(p []byte) (int, error) {
	n, err := g.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = errDamagedGzip(err)
	}
	return n, err
}

func errDamagedGzip(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("its gzip data is cut short")
	}
	return fmt.Errorf("its gzip data is damaged: %w", err)
}

// peek returns the start of r, and a reader of all of it.
func peek(r io.Reader) (head []byte, whole io.Reader, err error) {
	head = make([]byte, 0, headSize)
	for len(head) < headSize && !startsWithLine(head) {
		n, err := r.Read(head[len(head):headSize])
		head = head[:len(head)+n]
		if errors.Is(err, io.EOF) {
			// A terminal would wait for input again.
			return head, bytes.NewReader(head), nil
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return head, io.MultiReader(bytes.NewReader(head), r), nil
}

// startsWithLine reports whether head has a whole line of text that is not empty. A
// profile often starts with the byte of a line feed.
func startsWithLine(head []byte) bool {
	head = bytes.TrimLeft(head, "\r\n")
	length := lineLength(head)
	return length < len(head) && countBinary(head[:length]) == 0
}

// countBinary counts the control characters that logs do not use. NUL is not among
// them: a log has runs of it after a crash, or after it was truncated while open.
func countBinary(data []byte) (n int) {
	for _, b := range data {
		isUsedInText := b == 0 || b == '\x1b' || ('\a' <= b && b <= '\r')
		if b < ' ' && !isUsedInText {
			n++
		}
	}
	return n
}

func isBinary(head []byte) bool {
	n := countBinary(head)
	return n >= 4 && n >= len(head)/32
}

// isGperftoolsCPU knows the first three 64-bit words of that profile: no count, three
// words to follow, and version 0.
func isGperftoolsCPU(head []byte) bool {
	var words [24]byte
	words[8] = 3
	return bytes.HasPrefix(head, words[:])
}

// isTextProfile knows the heap profiles of gperftools and of jemalloc.
func isTextProfile(head []byte) bool {
	head = bytes.TrimPrefix(head, []byte(byteOrderMark))
	return bytes.HasPrefix(head, []byte("heap profile: ")) || bytes.HasPrefix(head, []byte(jemallocMagic))
}

package capturetest

import (
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"testing"

	"example.com/unspool/internal/testbins"
)

// Words returns the values as they lie in a target's memory.
func Words(values ...uint64) (b []byte) {
	for _, v := range values {
		b = binary.LittleEndian.AppendUint64(b, v)
	}
	return b
}

// SnapshotWithPath returns a fixture's snapshot with another path for the program, and
// with or without its build ID.
func SnapshotWithPath(t *testing.T, f testbins.Fixture, path string, keepID bool) []byte {
	text := strings.ReplaceAll(string(Contents(t, f.Snapshot)), `"path":"`+f.Name+`"`, fmt.Sprintf(`"path":%q`, path))
	if !keepID {
		text = strings.ReplaceAll(text, `"build_id"`, `"unused"`)
	}
	return []byte(text)
}

// Repeat returns a stream that gives text again and again, for ever.
func Repeat(text string) io.Reader { return &repeater{text: text} }

type repeater struct {
	text string
	at   int
}

func (r *repeater) Read(p []byte) (int, error) {
	n := copy(p, r.text[r.at:])
	r.at = (r.at + n) % len(r.text)
	return n, nil
}

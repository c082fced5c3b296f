package snapfile

import (
	"bytes"
	"encoding/base64"
	"io"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"
)

// withData returns a process whose one range of memory is spelled as text.
func withData(text string) string {
	return `{"snapshot":1,"arch":"arm64","memory":[{"address":1,"data":"` + text + `"}]}`
}

func TestEverySpellingOfBase64(t *testing.T) {
	standard := base64.StdEncoding.EncodeToString
	wrapped := func(width, separator string) func([]byte) string {
		line := regexp.MustCompile(".{" + width + "}")
		return func(b []byte) string { return line.ReplaceAllString(standard(b), "${0}"+separator) }
	}
	spellings := map[string]func([]byte) string{
		"standard":        standard,
		"no padding":      base64.RawStdEncoding.EncodeToString,
		"URL-safe":        base64.URLEncoding.EncodeToString,
		"wrapped":         wrapped("76", `\r\n`),
		"wrapped oddly":   wrapped("71", "\r "),
		"escaped":         func(b []byte) string { return strings.NewReplacer("/", `\/`, "=", `\u003d`).Replace(standard(b)) },
		"padded in parts": func(b []byte) string { return standard(b[:len(b)/2]) + standard(b[len(b)/2:]) },
	}
	random := rand.NewChaCha8([32]byte{})
	for _, size := range []int{0, 1, 2, 3, 47, 48, 49, 3071, 3072, 3073, bufferSize} {
		want := make([]byte, size)
		_, _ = random.Read(want)
		clear(want[size/3 : size/2]) // runs of zeros take a shorter way
		for name, spell := range spellings {
			text := withData(spell(want))
			for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
				if o, err := NewDecoder(r).Next(); err != nil || !bytes.Equal(o.Memory[0].Data, want) {
					t.Errorf("%s, %d bytes: read wrongly, %v", name, size, err)
				}
			}
		}
	}
}

func TestWhatIsNotBase64(t *testing.T) {
	for text, want := range map[string]string{
		"AAAAA":          "one character is left over",
		"A=AAAA":         "one character is left over",
		"AAAA\nAAAAAAA":  "the line ends inside a string",
		`AAAA\u0141AAA`:  `it contains '\u0141'`,
		"AAAAAAAAAA*AAA": "it contains '*'",
	} {
		if _, err := NewDecoder(strings.NewReader(withData(text))).Next(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

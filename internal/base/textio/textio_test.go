package textio

import (
	"fmt"
	"strings"
	"testing"
)

func TestLines(t *testing.T) {
	for input, want := range map[string]string{
		"\ufeffa\r\n\r\n  b c \nd":       `1"a" 3"b c" 4"d"? `,
		"a\n" + strings.Repeat("x", 100): `1"a" line 2 is longer than the limit of 32 bytes`,
		"\xff\xfea\x00":                  "the text is UTF-16: save it as UTF-8",
	} {
		got := ""
		for line, err := range Lines(strings.NewReader(input), 32) {
			if err != nil {
				got += err.Error()
			} else {
				got += fmt.Sprintf("%d%q%s ", line.Number, line.Text, map[bool]string{true: "?"}[line.Unfinished])
			}
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", input, got, want)
		}
	}
}

func TestParseHex(t *testing.T) {
	for input, want := range map[string]uint64{"0": 0, "0XfF": 255, "00000000000000001a": 26, "ffffffffffffffff": 1<<64 - 1} {
		if got, ok := ParseHex([]byte(input)); !ok || got != want {
			t.Errorf("%q: got %d, %v", input, got, ok)
		}
	}
	for _, input := range []string{"", "0x", "g", "@", "1 ", "-1", "10000000000000000"} {
		if _, ok := ParseHex([]byte(input)); ok {
			t.Errorf("%q was accepted", input)
		}
	}
}

func TestClean(t *testing.T) {
	for input, want := range map[string]string{
		"std::vector<größe>":     "std::vector<größe>",
		"12345678\x1b[31m\nname": `12345678\x1b[31m\x0aname`,
		"1234567\x7f":            `1234567\x7f`,
		"\xff\u009b\u202e\u2028": `\xff\u009b\u202e\u2028`,
	} {
		if got := Clean(input); got != want {
			t.Errorf("%q: got %s, want %s", input, got, want)
		}
	}
}

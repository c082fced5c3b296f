package jit

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// nameOf returns the name of addr, or else the text of the error.
func nameOf(m *PerfMap, addr uint64) string {
	locations, err := m.Resolve(nil, addr)
	if len(locations) == 0 {
		return fmt.Sprint(err)
	}
	return locations[0].Function
}

func TestPerfMapAsItChanges(t *testing.T) {
	path := filepath.Join(t.TempDir(), "perf-7.map")
	m := NewPerfMap(Place{Path: path + ".missing"}, Place{Path: path})
	text := ""
	write := func(more string) {
		t.Helper()
		text += more
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(more string, addr uint64, want string) {
		t.Helper()
		write(more)
		m.intervalStart = time.Time{}
		if got := nameOf(m, addr); !strings.Contains(got, want) {
			t.Fatalf("%#x is %q, want %q", addr, got, want)
		}
	}
	if got := nameOf(m, 0x10); got != "<nil>" {
		t.Errorf("with no file: %s", got)
	}
	write("10 10 early\n")
	if nameOf(m, 0x10) != "early" {
		t.Error("a miss did not look at the file again")
	}
	expect("20 1", 0x20, "<nil>")
	expect("0 unfin", 0x2f, "unfin")
	expect("ished\n", 0x2f, "unfinished")
	for i := range uint64(300) {
		addr := 0x100 + i%200*0x10
		expect(fmt.Sprintf("%x 10 f%d\n", addr, i), addr, fmt.Sprint("f", i))
		if nameOf(m, 0x10) != "early" || len(m.layers) > 10 {
			t.Fatalf("after %d lines, %d layers", i, len(m.layers))
		}
	}
	expect("nonsense\n", 0x5, "want START SIZE NAME")
	text = strings.Repeat("8 8 anew\n", 1000)
	expect("", 0x8, "anew")
	expect("", 0x10, "<nil>")
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	m.intervalStart = time.Time{}
	if nameOf(m, 0x8) != "anew" {
		t.Error("the names went with the file")
	}
}

func TestPerfMapGoesOnAfterALongLine(t *testing.T) {
	for _, newline := range []string{"\n", "\r\n", "\r"} {
		path := filepath.Join(t.TempDir(), "perf-7.map")
		lines := []string{"10 10 old", "20 10 " + strings.Repeat("x", 3<<20), "10 10 new", ""}
		if err := os.WriteFile(path, []byte(strings.Join(lines, newline)), 0o666); err != nil {
			t.Fatal(err)
		}
		m := NewPerfMap(Place{Path: path})
		var warnings []string
		for range 2 {
			m.Poll(func(err error) { warnings = append(warnings, err.Error()) })
		}
		if len(warnings) != 1 || !strings.Contains(warnings[0], path+": a line is longer than the limit") {
			t.Errorf("%q: got warnings %q", newline, warnings)
		}
		if got, long := nameOf(m, 0x10), nameOf(m, 0x20); got != "new" || strings.Trim(long, "x") != "" {
			t.Errorf("%q: got %.20q and %.20q", newline, got, long)
		}
	}
}

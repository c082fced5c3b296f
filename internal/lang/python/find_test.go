package python

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/unspool/internal/lang"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/module"
)

func TestUnknownVersionsAreRefusedByName(t *testing.T) {
	const (
		inSection = `__attribute__((section(".PyRuntime"))) `
		noTable   = inSection + `char _PyRuntime[1024] = {1};`
		api       = `void Py_GetVersion(void) {}`
	)
	withTable := func(version string) string {
		return inSection + `struct { char cookie[8]; long version, rest[200]; } _PyRuntime = {"xdebugpy", ` + version + `};`
	}
	for _, c := range []struct{ file, source, want string }{
		{"app", withTable("0x031000f0"), "CPython 3.16.0 is not supported"},
		{"app", withTable("0x040d01f0"), "CPython 4.13.1 is not supported"},
		{"app", withTable("0x030f00b2"), "CPython 3.15.0b2 is not supported"},
		{"app", withTable("0x030e00f0"), "table of offsets is damaged"},
		{"app", noTable + `const long Py_Version = 0x030b00a5;`, "CPython 3.11.0a5 is not supported"},
		{"app", noTable + `const long Py_Version = 0x030d00f0;`, "table of offsets is damaged"},
		{"app", noTable, "does not say which version"},
		{"libpython3.9.so.1.0", api + `char _PyRuntime[1024];`, "CPython 3.9 is not supported"},
		{"python2.7", api, "CPython 2.7 is not supported"},
		{"python3.11", "", "no CPython interpreter"},
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "a.c"), []byte(c.source+"void code(void) {}"), 0o600); err != nil {
			t.Fatal(err)
		}
		testenv.Run(t, dir, testenv.Tool(t, "gcc"), "-shared", "-nostdlib", "-Wl,-z,noseparate-code", "-o", c.file, "a.c")
		store := module.NewStore(nil)
		mapping := module.Mapping{Start: 0x10000, End: 0x11000, Name: c.file, Module: store.Module(module.Ref{Path: filepath.Join(dir, c.file)})}
		var warnings []string
		found := new(Runtime).Find(&lang.Process{
			Space: new(module.Space).Map(mapping),
			Warn:  func(err error) { warnings = append(warnings, err.Error()) },
		})
		if found || len(warnings) != 1 || !strings.Contains(warnings[0], c.want) {
			t.Errorf("%s: found %t, with the warnings %q; want %q", c.source, found, warnings, c.want)
		}
		_ = store.Close()
	}
}

// ownTable returns the table that an interpreter with the layout l would have.
func ownTable(b build, l layout) []byte {
	h := &heap{}
	h.Data = append([]byte(ownCookie), make([]byte, 1024)...)
	h.put(ownVersion, uint64(0x030000f0|b.minor<<16))
	if b.freeThreaded {
		h.put(ownFreeThreaded, 1)
	}
	for i, position := range l.own.ownFields() {
		if *position != 0 {
			h.put(*position, *l.ownFields()[i])
		}
	}
	return h.Data
}

func TestOwnTableIsBelievedOverOurs(t *testing.T) {
	for b, want := range layouts {
		if want.own == nil {
			continue
		}
		want.threadsHead += 64
		want.threadFrame += 8
		want.codeSize += 16
		want.codeFirstTraceable += 16
		if got, minor, err := ownLayout(ownTable(b, want)); got != want || minor != b.minor || err != nil {
			t.Errorf("%+v: got %+v, %v; want %+v", b, got, err, want)
		}
		want.framePrevious = 1 << 40
		if _, _, err := ownLayout(ownTable(b, want)); err == nil {
			t.Errorf("%+v: a wild offset is accepted", b)
		}
	}
}

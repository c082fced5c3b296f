package perf_test

import (
	"debug/elf"
	"path/filepath"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testing/capturetest"
	"example.com/unspool/internal/testing/perftest"
	"example.com/unspool/internal/testing/testenv"
)

// libraryOfPages builds a library whose code is the functions a, b and c, of a page
// each. It returns the file and the offset of the code.
func libraryOfPages(t *testing.T) (file []byte, offset uint64) {
	dir := t.TempDir()
	capturetest.PutFile(t, dir+"/lib.s", []byte(".irp f, a, b, c\n.type \\f, @function\n\\f: .skip 4096\n.size \\f, 4096\n.endr\n"))
	testenv.Run(t, dir, testenv.Tool(t, "gcc"), "-shared", "-nostdlib", "-Wl,-z,separate-code", "lib.s", "-o", "lib.so")
	f, err := elf.Open(dir + "/lib.so")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	return capturetest.Contents(t, dir+"/lib.so"), f.Section(".text").Offset
}

func TestCodeThatIsNotWhereItsFileSays(t *testing.T) {
	library, offset := libraryOfPages(t)
	root := t.TempDir()
	capturetest.PutFile(t, filepath.Join(root, "lib.so"), library)
	capturetest.PutFile(t, filepath.Join(root, "app.zip"), append(make([]byte, 0x2000), library...))
	whole := perftest.Mmap{Start: 0x10000, Len: 0x3000, Offset: offset, Path: "/lib.so"}
	other := perftest.Mmap{Start: 0x90000, Len: 0x3000, Offset: offset, Path: "/lib.so"}
	for name, test := range map[string]struct {
		mappings []perftest.Mmap
		want     string
	}{
		"inside another file":       {[]perftest.Mmap{{Start: 0x10000, Len: 0x3000, Offset: 0x2000 + offset, Path: "/app.zip"}}, "a b c"},
		"the program's, moved":      {[]perftest.Mmap{whole, {Start: 0x11000, Len: 0x1000, Path: "//anon"}}, "a b c"},
		"moved to reserved pages":   {[]perftest.Mmap{whole, {Start: 0x10000, Len: 0x3000, Path: "/anon_hugepage (deleted)"}}, "a b c"},
		"more than the program had": {[]perftest.Mmap{whole, {Start: 0x11000, Len: 0x4000, Path: "//anon"}}, "a ? ?"},
		"where a library was":       {[]perftest.Mmap{other, whole, {Start: 0x11000, Len: 0x1000, Path: "//anon"}}, "a ? c"},
	} {
		t.Run(name, func(t *testing.T) {
			e := &perftest.Event{Fields: perftest.FramePointer}
			rec := perftest.Recording{Events: []*perftest.Event{e}, Arch: "x86_64"}
			for _, m := range test.mappings {
				m.PID = 7
				rec.Add(e.Mmap(m))
			}
			rec.Add(e.Sample(perftest.Sample{Time: 9, PID: 7, TID: 7, Callchain: []uint64{perftest.ContextUser, 0x10008, 0x11008, 0x12008}}))
			readPerf(t, rec.File(), capture.Options{Root: root}).check(t, "", test.want)
		})
	}
}

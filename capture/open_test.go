package capture_test

import (
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/capturetest"
	"example.com/unspool/machine"
)

func TestCompressedInput(t *testing.T) {
	f := testbins.Get(t, machine.RISCV64, "signals-gcc")
	opts := capture.Options{Executable: f.Program}
	for kind := range capturetest.Compressors {
		for _, path := range []string{f.Core, f.Snapshot} {
			t.Run(kind+"/"+filepath.Base(path), func(t *testing.T) {
				data := capturetest.Compressed(t, kind, capturetest.Contents(t, path))
				capturetest.WantWholeStack(t, capturetest.ReadStream(t, data, opts).Only(t), f)
				capturetest.WantWholeStack(t, capturetest.ReadStream(t, capturetest.Compressed(t, "gzip", data), opts).Only(t), f)
				capturetest.WantWholeStack(t, capturetest.ReadPath(t, capturetest.PutFile(t, filepath.Join(t.TempDir(), "x"), data), opts).Only(t), f)

				cut := capturetest.ReadStream(t, data[:len(data)*3/4], opts)
				capturetest.WantText(t, "what a cut file gives", fmt.Sprint(cut.Warnings, cut.Err), "cut short")
			})
		}
	}
	t.Run("bad checksum", func(t *testing.T) {
		data := capturetest.Compressed(t, "gzip", capturetest.Contents(t, f.Core))
		data[len(data)-8] ^= 1
		capturetest.WantRefusal(t, capturetest.ReadStream(t, data, opts).Err, "gzip", "checksum")
	})
}

func TestForeignInput(t *testing.T) {
	f := testbins.Get(t, machine.AMD64, "calls-gcc")
	patched := func(offset int, b ...byte) string {
		core := capturetest.Contents(t, f.Core)
		copy(core[offset:], b)
		return string(core)
	}
	nested := []byte("{}")
	for range 4 {
		nested = capturetest.Compressed(t, "gzip", nested)
	}
	for _, c := range []struct {
		data, cause string
		isFormat    bool
	}{
		{"", "empty", true},
		{"\n\n", "empty", true},
		{"# notes\n{}", `not a core, minidump, perf.data or snapshot: it starts with "# notes\n{}"`, true},
		{`{"name":"package"}`, `the key "snapshot"`, true},
		{`[{"snapshot":1}]`, "JSON array", true},
		{"\xff\xfe{\x00", "UTF-16", true},
		{"\xcf\xfa\xed\xfe\x07\x00\x00\x01", "Mach-O", true},
		{"MZ\x90\x00", "PE", true},
		{string(capturetest.Contents(t, f.Program)), "executable", true},
		{patched(elf.EI_CLASS, 1), "32-bit", false},
		{patched(elf.EI_DATA, 2), "big-endian", false},
		{patched(18, byte(elf.EM_PPC64)), "EM_PPC64", false},
		{patched(18, byte(elf.EM_AARCH64)), "NT_PRSTATUS note has 336 bytes", false},
		{patched(0)[:40], "cut short", false},
		{patched(0)[:200], "cut short", false},
		{string(nested), "limit of 3 times", false},
		{"\x28\xb5\x2f\xfd\x00\xa8\x01\x00\x00", "limit of 512 MiB", false},
		{"\xfd7zXZ\x00\x00\x01\x69\x22\xde\x36\x02\x00\x21\x01\x28\x00\x00\x00\xe6\xa0\x11\xb3", "limit of 512 MiB", false},
	} {
		t.Run(c.cause, func(t *testing.T) {
			path := capturetest.PutFile(t, filepath.Join(t.TempDir(), "input"), []byte(c.data))
			err := capturetest.ReadPath(t, path, capture.Options{}).Err
			if capturetest.WantRefusal(t, err, path+": ", c.cause); errors.Is(err, capture.ErrFormat) != c.isFormat {
				t.Errorf("%v: is ErrFormat should be %v", err, c.isFormat)
			}
		})
	}
	if err := capturetest.ReadPath(t, filepath.Join(t.TempDir(), "absent"), capture.Options{}).Err; !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gives %v", err)
	}
}

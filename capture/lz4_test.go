package capture_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/unspool/capture"
	"example.com/unspool/internal/testbins"
	"example.com/unspool/internal/testing/capturetest"
	"example.com/unspool/internal/testing/testenv"
	"example.com/unspool/machine"
)

// systemd-coredump wrote one frame, whose blocks depend on those before them.
func TestCoreInLZ4(t *testing.T) {
	f, dir := testbins.Get(t, machine.AMD64, "calls-gcc"), t.TempDir()
	capturetest.PutFile(t, filepath.Join(dir, "core"), capturetest.Contents(t, f.Core))
	testenv.Run(t, dir, testenv.Tool(t, "lz4"), "-q", "-BD", "-B4", "core", "core.lz4")
	packed, err := os.ReadFile(filepath.Join(dir, "core.lz4"))
	if err != nil {
		t.Fatal(err)
	}
	r, err := capture.NewReader(strings.NewReader(string(packed)), nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = r.Close() }()
	for s, err := range r.Samples() {
		if err != nil || s.Thread.Regs.PC() != f.Frames[0].PC || len(s.Thread.Stack.Data) == 0 {
			t.Errorf("%+v, %v", s, err)
		}
	}
	if _, err := capture.NewReader(strings.NewReader(string(packed[:40])), nil, nil); err == nil || !strings.Contains(err.Error(), "cut short") {
		t.Errorf("a file that is cut short: %v", err)
	}
}

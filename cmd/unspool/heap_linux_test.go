package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"example.com/unspool/internal/testing/testenv"
)

// flagsAt returns the kernel's flags for the mapping that holds addr. See proc_pid_smaps(5).
func flagsAt(t *testing.T, addr uintptr) []string {
	smaps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		t.Fatal(err)
	}
	holds := false
	for line := range strings.Lines(string(smaps)) {
		var start, end uintptr
		if _, err := fmt.Sscanf(line, "%x-%x", &start, &end); err == nil {
			holds = start <= addr && addr < end
		}
		if flags, ok := strings.CutPrefix(line, "VmFlags:"); ok && holds {
			return strings.Fields(flags)
		}
	}
	t.Fatalf("no mapping holds %#x", addr)
	return nil
}

func TestLaterObjectsGetHugePages(t *testing.T) {
	mode, _ := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled")
	if !strings.Contains(string(mode), "[madvise]") {
		t.Skip("transparent huge pages are not in the mode madvise")
	}
	// Other tests leave room in the heap, and change the collector's pace.
	const alone = "UNSPOOL_TEST_ALONE"
	if os.Getenv(alone) == "" {
		cmd := testenv.Command(t, "", os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(cmd.Env, alone+"=1")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, out)
		}
		return
	}

	const percent = 123
	usual := debug.SetGCPercent(percent)
	adviseHeap()
	if got := debug.SetGCPercent(usual); got != percent {
		t.Errorf("the collector's percentage has changed to %d", got)
	}

	object := make([]byte, 64<<20)
	flags := flagsAt(t, uintptr(unsafe.Pointer(&object[len(object)/2])))
	if !slices.Contains(flags, "hg") {
		t.Errorf("a new object lies in a mapping with the flags %v", flags)
	}
	runtime.KeepAlive(object)
}

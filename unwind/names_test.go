package unwind_test

import (
	"strconv"
	"strings"
	"testing"

	"example.com/unspool/unwind"
)

func TestParseMethod(t *testing.T) {
	for want := unwind.Registers; want <= unwind.FramePointer; want++ {
		if got, err := unwind.ParseMethod(want.String()); got != want || err != nil {
			t.Errorf("ParseMethod(%q) = %v, %v", want, got, err)
		}
	}
	for _, name := range []string{"", "dwarf", "Method(0)"} {
		_, err := unwind.ParseMethod(name)
		checkParseError(t, err, name, "frame-pointer")
	}
}

func TestParseReason(t *testing.T) {
	for want := unwind.Complete; want <= unwind.FrameLimit; want++ {
		if got, err := unwind.ParseReason(want.String()); got != want || err != nil {
			t.Errorf("ParseReason(%q) = %v, %v", want, got, err)
		}
	}
	for _, name := range []string{"", "done", "Reason(0)"} {
		_, err := unwind.ParseReason(name)
		checkParseError(t, err, name, "no-rule")
	}
}

// checkParseError wants an error that quotes the bad name and offers a good one.
func checkParseError(t *testing.T, err error, bad, good string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), strconv.Quote(bad)) || !strings.Contains(err.Error(), good) {
		t.Errorf("the error for %q is %v", bad, err)
	}
}

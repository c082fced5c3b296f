package demangle

import (
	"strings"
	"sync"
	"testing"
	"unsafe"
)

// Each call of Demangle makes a string of its own, so one address means one call.
func TestNameIsDemangledOnce(t *testing.T) {
	var memo Memo
	var all sync.WaitGroup
	shown := make([]string, 8)
	for i := range shown {
		all.Go(func() {
			n := Name{Linkage: strings.Clone("_ZN3geo4areaEi")}
			shown[i], _ = n.Show(Full, &memo)
		})
	}
	all.Wait()
	for _, s := range shown {
		if s != "geo::area(int)" || unsafe.StringData(s) != unsafe.StringData(shown[0]) {
			t.Fatalf("got %q at %p, want geo::area(int) at %p", s, unsafe.StringData(s), unsafe.StringData(shown[0]))
		}
	}
	n := Name{Linkage: "_ZN3geo4areaEi"}
	if short, _ := n.Show(Short, &memo); short != "geo::area" {
		t.Errorf("the short form is %q", short)
	}
}

package dwarf

import (
	"fmt"
	"sync"
	"testing"
)

// Under a lock of the whole file, this would never end.
func TestOneUnitDoesNotHoldUpAnother(t *testing.T) {
	entered, resume := make(chan struct{}), make(chan struct{})
	stallInFirst := func(f *Function, start uint64) (*Function, uint64) {
		if start == 0x1000 {
			close(entered)
			<-resume
		}
		return f, start
	}
	table := New(manyUnits(3), Options{CodeStart: 0x1000, Rename: stallInFirst})
	var first sync.WaitGroup
	first.Go(func() { wantChains(t, table, map[uint64]string{0x1000: "f000000 f000000.c:7"}) })
	<-entered
	wantChains(t, table, map[uint64]string{0x1010: "f000001 f000001.c:7", 0x1020: "f000002 f000002.c:7"})
	close(resume)
	first.Wait()
}

func TestGoroutinesShareATable(t *testing.T) {
	const units = 500
	table := newTable(manyUnits(units))
	var all sync.WaitGroup
	for _, stride := range []int{1, 1, 3, 7, units - 1} {
		all.Go(func() {
			for i := range units {
				unit := i * stride % units
				want := fmt.Sprintf("f%06d f%06[1]d.c:7", unit)
				wantChains(t, table, map[uint64]string{0x1000 + 0x10*uint64(unit): want})
			}
		})
	}
	all.Wait()
}

package symbol

import "testing"

func TestCacheDropsTheLeastRecentlyUsed(t *testing.T) {
	locations := []Location{{Function: "f"}}
	one := newCache(1 << 10)
	one.put(query{}, locations, nil)
	c := newCache(3 * one.get(query{}).size)
	for value := range uint64(3) {
		c.put(query{value: value}, locations, nil)
	}
	c.get(query{value: 0})
	c.put(query{value: 3}, locations, nil)
	for value, want := range []bool{true, false, true, true} {
		if kept := c.get(query{value: uint64(value)}) != nil; kept != want {
			t.Errorf("answer %d: kept is %v", value, kept)
		}
	}
	if c.get(query{value: 0, isOffset: true}) != nil || c.get(query{file: 1}) != nil {
		t.Error("another kind of address, or another file, has the same answer")
	}
}

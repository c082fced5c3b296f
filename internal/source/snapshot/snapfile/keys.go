package snapfile

import (
	"errors"
	"slices"
)

// These are the keys of each kind of object, the most frequent first.
var (
	objectKeys = []string{
		"regs", "memory", "tid", "pid", "time", "weight", "name", "event", "recorded", "recorded_exact",
		"symbols", "signal", "pac_mask", "snapshot", "arch", "mappings", "keep_as", "based_on", "unmapped", "executed",
		"steps", "interpreted", "goroutine", "in_call", "cause",
	}
	mappingKeys = []string{"start", "end", "offset", "perms", "path", "original_path", "build_id", "by_address"}
	spanKeys    = []string{"start", "end"}
	rangeKeys   = []string{"address", "data"}
	stepKeys    = []string{"address", "sp", "caller", "interrupted"}
	symbolKeys  = []string{"address", "function", "linkage", "offset", "file", "line", "column", "start_line", "inlined"}
)

// A keySet holds the keys that an object had.
type keySet struct {
	keys []string
	bits uint32 // bit i is set if keys[i] was seen
}

func (s keySet) has(key string) bool {
	i := slices.Index(s.keys, key)
	return i >= 0 && s.bits&(1<<i) != 0
}

// require returns an error for the first of keys that the object lacked.
func (s keySet) require(keys ...string) error {
	for _, key := range keys {
		if !s.has(key) {
			return missing(key)
		}
	}
	return nil
}

// members reads an object, calling member for the known keys and skipping the rest.
func (d *Decoder) members(known []string, seen *keySet, member func(key string) error) error {
	seen.keys = known
	return d.object(func(key []byte) error {
		for i, k := range known {
			if k != string(key) {
				continue
			}
			if seen.bits&(1<<i) != 0 {
				return errors.New("given twice")
			}
			seen.bits |= 1 << i
			return member(k)
		}
		return d.skip(0)
	})
}

//go:build linux

package main

import (
	"strconv"
	"strings"
)

// A result is one line of KEY=VALUE fields, as the peers print it.
type result struct {
	frames, cold, warm, hot float64
	checksum                string

	allocations, scaling, cursor float64 // unspool only
}

func parseResult(line string) result {
	fields := map[string]string{}
	for field := range strings.FieldsSeq(line) {
		key, value, _ := strings.Cut(field, "=")
		fields[key] = value
	}
	number := func(key string) float64 {
		v, _ := strconv.ParseFloat(fields[key], 64)
		return v
	}
	return result{
		frames: number("frames"), checksum: fields["checksum"],
		cold: number("cold_ns_per_frame"), warm: number("warm_ns_per_frame"), hot: number("hot_ns_per_frame"),
		allocations: number("allocations"), scaling: number("scaling"), cursor: number("cursor_ns_per_frame"),
	}
}

// bestOf returns r with the better of each time from an earlier round, if any.
func (r result) bestOf(earlier result) result {
	if earlier.frames > 0 {
		r.cold = min(r.cold, earlier.cold)
		r.warm = min(r.warm, earlier.warm)
		r.hot = min(r.hot, earlier.hot)
		r.cursor = min(r.cursor, earlier.cursor)
		r.scaling = max(r.scaling, earlier.scaling)
		r.allocations = max(r.allocations, earlier.allocations) // the worst, since there should be none
	}
	return r
}

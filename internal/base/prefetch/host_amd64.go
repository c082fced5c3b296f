//go:build gc && !purego

package prefetch

// Bytes starts loading b into the cache, without waiting for it.
//
//go:noescape
func Bytes(b []byte)

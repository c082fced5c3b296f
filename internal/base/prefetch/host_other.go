//go:build !amd64 || !gc || purego

package prefetch

// Bytes would start loading b into the cache.
func Bytes([]byte) {}

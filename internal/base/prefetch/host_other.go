//go:build !amd64 || !gc || purego

package prefetch

// Bytes does nothing on this host.
func Bytes([]byte) {}

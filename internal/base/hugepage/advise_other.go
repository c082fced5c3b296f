//go:build !linux

package hugepage

// Advise does nothing on this host.
func Advise([]byte) {}

//go:build !linux

package addr2line

func useHugePages([]byte) {}

//go:build !linux

package main

// adviseHeap does nothing on this host.
func adviseHeap() {}

//go:build !cgo
// +build !cgo

package main

func callC(int) {}

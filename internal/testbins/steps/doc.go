// Package steps holds one freestanding program, built four ways for each
// architecture, with the true stack at every instruction that it runs. Package
// truth grades the unwinder on them. It exports nothing.
package steps

//go:generate go run ../../tools/accuracy fixtures

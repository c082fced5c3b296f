// Package e2e has only tests. They compile programs with the system's
// toolchains, crash or trace them, and hold the stacks against the sources.
package e2e

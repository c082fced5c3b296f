// Package hugepage asks Linux to back a large buffer with huge pages. It is only a
// hint, and on other hosts does nothing.
package hugepage

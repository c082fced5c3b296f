// Package python holds the tests of Python's frames against real interpreters. They need the
// whole library, which would slow the fuzzing of internal/lang/python if they stood there.
package python

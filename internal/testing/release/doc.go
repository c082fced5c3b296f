// Package release has only tests. They hold the module to what it promises as a
// whole: its exported API, its imports, its documents, and that it can be
// installed and built upon from outside.
package release

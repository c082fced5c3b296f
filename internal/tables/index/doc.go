// Package index reads and writes the saved index of a module: all that package
// symbol can say of each address, in one file that is mapped and not parsed.
// docs/index-format.md defines the format, which users store and which must
// therefore stay readable.
//
// An index holds answers, not the tables that they came from. A lookup goes
// through four of its parts:
//
//	chunk list   a binary search finds the 32 rows around the address   (rows.go)
//	rows         each gives a range of code its line, column and scope  (chunk.go)
//	scopes       a function in a file, and the scope it is inlined into (scopes.go)
//	names        sorted, and each stored as a change to the one before  (names.go)
//
// A second list of rows holds the symbols alone, for lookups that want no lines.
//
// Each block of the file has a checksum, which is verified when a lookup first
// reads from it (blocks.go). So opening costs the same for any size of file, and
// damage gives an error and never a wrong name.
//
// A [Builder] writes an index, and [Open] reads one. [Recognize] and [BuildID]
// need only the first [HeadSize] bytes of a file.
package index

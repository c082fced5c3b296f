// Package objfile finds ELF files, maps them into memory, and keeps them mapped
// for as long as they are in use. It knows ELF, and nothing of CFI or DWARF.
//
// # Layers
//
// Five types stand between a path and its bytes, because five things have
// different lifetimes. A [Store] ties them together and enforces the limits.
//
//	Handle   Handle     what a caller asked for: a path, a build ID or both.
//	   |       |        It is the inside of a module.Module.
//	   v       v
//	  fileVersion       one version of one file on disk, shared by all the
//	       |            Handles that found it. It holds the CodeIDs, and outlives
//	       |            eviction, so that caches stay valid.
//	       v  at most one at a time
//	  OpenModule        that file while it is open, with its debug files and the
//	       |            tables built from them. The Store evicts it at will.
//	       v  one for each file: main, debug, dwz, .dwo
//	    mapping         one mmap, with a watch that shows a rewrite.
//	       |
//	       v
//	      ELF           the parsed headers over those bytes.
//
// An image that has no file, such as a vDSO, has no mapping: its bytes are on
// the heap. [Parse] also makes an ELF of any bytes, without the layers above it.
//
// # Using a file
//
// Mapped bytes may be touched only inside [Handle.Use]. It opens the file if
// need be, pins it against eviction, and turns a truncation or a rewrite
// (see watch.go) into [ErrChanged]. Nothing that points into a mapping may outlive the call.
//
// Other packages keep what they build from a file in a [Lazy], and report its
// size to [OpenModule.Charge]. All of it is dropped when the file is evicted.
package objfile

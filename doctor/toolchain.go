package doctor

import (
	"bytes"
	"strings"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/symtab"
)

// A toolchain holds the flags that give a module each of the four things, as its
// own compiler spells them.
type toolchain struct {
	symbols, lines, unwindTables, framePointers string
}

var (
	// cToolchain is GCC and Clang, with all their languages.
	cToolchain = toolchain{"no strip, no -s", "-g", "-fasynchronous-unwind-tables", "-fno-omit-frame-pointer"}

	rustToolchain = toolchain{"no strip, -C strip=none", "-C debuginfo=1", "-C force-unwind-tables=yes", "-C force-frame-pointers=yes"}
	zigToolchain  = toolchain{"no strip, -fno-strip", "-fno-strip", "-funwind-tables", "-fno-omit-frame-pointer"}

	// Go's own code has all four in every build, so what lacks one came through cgo.
	goToolchain = toolchain{
		"no strip, no -ldflags=-s", "CGO_CFLAGS=-g", "CGO_CFLAGS=-fasynchronous-unwind-tables", "CGO_CFLAGS=-fno-omit-frame-pointer",
	}

	// cAndRustToolchain is for a module that has some Rust in it, and more of something else.
	cAndRustToolchain = toolchain{
		cToolchain.symbols,
		cToolchain.lines + " (Rust: " + rustToolchain.lines + ")",
		cToolchain.unwindTables + " (Rust: " + rustToolchain.unwindTables + ")",
		cToolchain.framePointers + " (Rust: " + rustToolchain.framePointers + ")",
	}
)

// toolchainOf tells what built a module that is not Go's. Its symbols may be nil.
func toolchainOf(f *objfile.ELF, symbols *symtab.Table) toolchain {
	// Compilers sign this section, and strip leaves it. One that cannot be read says nothing.
	comment, _ := f.Section(".comment")
	rust, all := countRustSymbols(symbols)
	switch {
	case rust > 0 && 2*rust < all:
		return cAndRustToolchain
	case rust > 0, bytes.Contains(comment, []byte("rustc version")), hasRustPanics(f):
		return rustToolchain
	case bytes.HasPrefix(comment, []byte("zig ")), bytes.Contains(comment, []byte("\x00zig ")), hasZigStart(symbols):
		return zigToolchain
	}
	return cToolchain
}

func countRustSymbols(symbols *symtab.Table) (rust, all int) {
	if symbols == nil {
		return 0, 0
	}
	for sym := range symbols.All() {
		if sym.Stub {
			continue
		}
		all++
		if isRustSymbol(sym.Name) {
			rust++
		}
	}
	return rust, all
}

// isRustSymbol knows both of Rust's schemes. The older one is C++'s, with a last
// component that is a hash: 17h, 16 digits, and E.
func isRustSymbol(name string) bool {
	if strings.HasPrefix(name, "_RN") || strings.HasPrefix(name, "_RIN") {
		return true
	}
	hash := len(name) - len("17h0123456789abcdefE")
	return hash > 0 && strings.HasPrefix(name, "_ZN") && strings.HasPrefix(name[hash:], "17h")
}

// hasRustPanics finds the paths that the standard library's panics print. They are
// all that shows in a stripped file whose .comment is gone, as in a distribution's.
func hasRustPanics(f *objfile.ELF) bool {
	data, _ := f.Section(".rodata")
	return bytes.Contains(data, []byte("library/core/src/"))
}

// hasZigStart finds Zig's start-up code. Through LLVM, Zig does not sign .comment.
func hasZigStart(symbols *symtab.Table) bool {
	if symbols == nil {
		return false
	}
	_, found := symbols.Find("start.posixCallMainAndExit")
	return found
}

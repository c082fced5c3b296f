package symtab

import (
	"bytes"
	"debug/elf"
	"strings"
	"unsafe"
)

const (
	// maxNameBytes is where a name is cut.
	maxNameBytes = 1 << 20
	// headBytes is how much of a name is read to rank or hash it, so that the
	// cost for each symbol is bounded even if all share one endless string.
	headBytes = 1 << 10

	llvmSuffix = ".llvm."
)

// rawName returns at most limit bytes of r's name, without copying them.
func (r record) rawName(limit int) string {
	b := r.table.strings
	b = b[min(uint64(r.nameOffset()), uint64(len(b))):]
	b = b[:min(limit, len(b))]
	if n := bytes.IndexByte(b, 0); n >= 0 {
		b = b[:n]
	}
	return unsafe.String(unsafe.SliceData(b), len(b))
}

// name returns r's name as its source code has it.
func (r record) name() string {
	name, _ := cutVersion(r.rawName(maxNameBytes))
	return withoutLLVMSuffix(name)
}

// isNamed first compares a prefix, which spares reading most long names whole.
func (r record) isNamed(name string) bool {
	return r.rawName(len(name)) == name && r.name() == name
}

// cutVersion splits "name@@DEFAULT" or "name@OLD", and reports the second form.
func cutVersion(s string) (name string, old bool) {
	at := strings.IndexByte(s, '@')
	// The name of a Go function may quote an '@' in a type or an import path.
	if at <= 0 || strings.ContainsAny(s[at:], `/"]) `) {
		return s, false
	}
	return s[:at], !strings.HasPrefix(s[at:], "@@")
}

// withoutLLVMSuffix removes the ".llvm.N" that ThinLTO adds to a static
// function when it makes it visible to other units.
func withoutLLVMSuffix(s string) string {
	name, suffix, found := strings.Cut(s, llvmSuffix)
	if !found || name == "" {
		return s
	}
	// Another suffix may follow the number, as in "f.llvm.123.cold".
	rest := strings.TrimLeft(suffix, "0123456789")
	hasDigits := rest != suffix
	numberIsWhole := rest == "" || rest[0] == '.'
	if !hasDigits || !numberIsWhole {
		return s
	}
	return name + rest
}

// isAssemblerLabel reports whether r is a local ".L" label or a mapping symbol,
// which marks code ($x, on riscv64 with an ISA string) or data ($d).
func (r record) isAssemblerLabel() bool {
	if r.binding() != elf.STB_LOCAL {
		return false
	}
	head := r.rawName(2)
	return head == "" || head == ".L" || head == "$x" || head == "$d"
}

// hasOldVersion reports whether .gnu.version hides r from new links.
func (r record) hasOldVersion() bool {
	const entrySize, versymHidden = 2, 0x8000
	at := entrySize * r.index
	if at+entrySize > len(r.table.versions) {
		return false
	}
	return le.Uint16(r.table.versions[at:])&versymHidden != 0
}

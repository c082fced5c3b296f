package symtab

import (
	"bytes"
	"cmp"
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
	b := r.source.strings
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
	name, number, ok := strings.Cut(s, llvmSuffix)
	rest := strings.TrimLeft(number, "0123456789")
	if !ok || name == "" || rest == number || rest != "" && rest[0] != '.' {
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
	const hidden = 0x8000
	versions := r.source.versions
	return 2*r.index+2 <= len(versions) && le.Uint16(versions[2*r.index:])&hidden != 0
}

// A rank orders the names of one function. The lowest is the one that a
// programmer would have called.
type rank struct {
	// penalty is, in order of weight: a label or an IFUNC (whose code is really
	// its resolver), local, leading underscores, an old version, and weak.
	penalty int
	name    string
}

func (r record) rank() rank {
	const maxUnderscores = 7
	name, old := cutVersion(r.rawName(headBytes))
	underscores := min(len(name)-len(strings.TrimLeft(name, "_")), maxUnderscores)
	return rank{name: name, penalty: bit(r.kind() == elf.STT_NOTYPE)<<7 |
		bit(r.kind() == elf.STT_GNU_IFUNC)<<6 |
		bit(r.binding() == elf.STB_LOCAL)<<5 |
		underscores<<2 |
		bit(old || r.hasOldVersion())<<1 |
		bit(r.binding() == elf.STB_WEAK)}
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

// before breaks ties by the shorter name (open, not open64) and then by the
// alphabet, so that the order of the table does not matter.
func (a rank) before(b rank) bool {
	return cmp.Or(a.penalty-b.penalty, len(a.name)-len(b.name), strings.Compare(a.name, b.name)) < 0
}

// asPublicAs disregards versions, weakness and spelling.
func (a rank) asPublicAs(b rank) bool { return a.penalty>>2 <= b.penalty>>2 }

// mostPublic returns the index of the best of some aliases.
func (t *Table) mostPublic(aliases []entry) int {
	if len(aliases) == 1 {
		return 0
	}
	best, bestRank := 0, t.symbols.at(aliases[0].ref).rank()
	for i := 1; i < len(aliases); i++ {
		if r := t.symbols.at(aliases[i].ref).rank(); r.before(bestRank) {
			best, bestRank = i, r
		}
	}
	return best
}

// chooseAlias picks from the run of aliases that ends at entry last: the one
// called preferred if it is as public as any, else the most public.
func (t *Table) chooseAlias(last int, preferred string) record {
	e := t.entries[last]
	first := last
	for first > 0 && last-first+1 < maxRanked && e.aliases(t.entries[first-1]) {
		first--
	}
	best := t.symbols.at(t.entries[first+t.mostPublic(t.entries[first:last+1])].ref)
	if preferred == "" || first == last {
		return best
	}
	for i := last; i >= 0 && e.aliases(t.entries[i]); i-- {
		r := t.symbols.at(t.entries[i].ref)
		if r.rawName(len(preferred)) == preferred && r.name() == preferred && r.rank().asPublicAs(best.rank()) {
			return r
		}
	}
	return best
}

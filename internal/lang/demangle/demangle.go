// Package demangle turns the names that linkers see into names for people.
package demangle

import (
	"bytes"
	"cmp"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/ianlancetaylor/demangle"
)

const (
	// maxMangled bounds the demangler's recursion. A longer name is shown as it is.
	maxMangled = 1 << 15
	// maxDemangledLog2 bounds its output, which back references can make
	// exponential in its input. A longer name is cut and ends in "...".
	maxDemangledLog2 = 16
)

// A Form is a way to show a mangled name.
type Form uint8

// The forms.
const (
	Full  Form = iota
	Short      // without parameters or template arguments
	forms
)

var options = [forms][]demangle.Option{
	Full: {demangle.MaxLength(maxDemangledLog2)},
	Short: {
		demangle.MaxLength(maxDemangledLog2),
		demangle.NoParams, demangle.NoEnclosingParams, demangle.NoTemplateParams,
	},
}

// IsMangled reports whether name starts as C++ and Rust names do.
func IsMangled(name string) bool {
	return len(name) > 2 && name[0] == '_' && (name[1] == 'Z' || name[1] == 'R')
}

// Demangle returns a C++ or Rust name in the given form, and any other name
// as it is. A suffix such as "@plt" is kept.
func Demangle(name string, form Form) string {
	if !IsMangled(name) || len(name) > maxMangled {
		return name
	}
	mangled, _, _ := strings.Cut(name, "@")
	if name[1] == 'Z' && !isBounded(mangled) {
		return name
	}
	plain, err := demangle.ToString(padUnderscores(mangled), options[form]...)
	if err != nil || plain == "" {
		return name
	}
	if len(plain) >= 1<<maxDemangledLog2 {
		plain += "..."
	} else if form == Short && isRust(mangled) {
		plain = cmp.Or(dropGenericArguments(plain), plain)
	}
	// A copy, as the demangler's own string has up to as much again to spare.
	return strings.Clone(plain + name[len(mangled):])
}

// isRust knows a legacy Rust name by its hash, which is "17h" and 16 digits.
func isRust(mangled string) bool {
	mangled = TrimClone(mangled)
	hash := len(mangled) - len("17h0123456789abcdefE")
	return strings.HasPrefix(mangled, "_R") || hash > 0 && strings.HasPrefix(mangled[hash:], "17h")
}

// padUnderscores adds a "_" to each part of a legacy Rust name that starts with
// one. The demangler drops it as a separator, which only the newer scheme has.
func padUnderscores(mangled string) string {
	rest, legacy := strings.CutPrefix(mangled, "_ZN")
	if !legacy || !isRust(mangled) {
		return mangled
	}
	padded := []byte("_ZN")
	for !strings.HasPrefix(rest, "E") {
		part := strings.TrimLeft(rest, "0123456789")
		n, err := strconv.Atoi(rest[:len(rest)-len(part)])
		if err != nil || n > len(part) {
			return mangled
		}
		if part, rest = part[:n], part[n:]; strings.HasPrefix(part, "_") {
			part = "_" + part
		}
		padded = append(strconv.AppendInt(padded, int64(len(part)), 10), part...)
	}
	return string(padded) + rest
}

// dropGenericArguments shortens a Rust path. The brackets of "<T as Trait>::f"
// and "num::<impl Trait for T>::f" are not arguments, and stay.
func dropGenericArguments(path string) string {
	var short []byte
	depth := 0 // inside arguments
	for i := range len(path) {
		switch c := path[i]; {
		case c == '<' && depth > 0:
			depth++
		case c == '<' && i > 0 && !strings.ContainsRune(" <&([", rune(path[i-1])) && !strings.HasPrefix(path[i:], "<impl "):
			short, depth = bytes.TrimSuffix(short, []byte("::")), 1
		case c == '>' && depth > 0 && path[i-1] != '-':
			depth--
		case depth == 0:
			short = append(short, c)
		}
	}
	return string(short)
}

// A Name is what a function is called. It remembers each form that was asked
// for, and is safe for concurrent use.
type Name struct {
	Linkage string // as the linker saw it; empty if unknown
	Source  string // as the source spells it; empty if unknown
	shown   [forms]atomic.Pointer[string]
}

// Show returns the name in the given form, and how many bytes of heap this
// call added to n.
func (n *Name) Show(form Form) (name string, grew int) {
	if n.Linkage == "" && form == Full {
		return n.Source, 0
	}
	if shown := n.shown[form].Load(); shown != nil {
		return *shown, 0
	}
	shown := n.render(form)
	n.shown[form].Store(&shown)
	const stringHeader = 16
	if shown == n.Source || shown == n.Linkage {
		return shown, stringHeader
	}
	return shown, stringHeader + len(shown)
}

func (n *Name) render(form Form) string {
	if plain := Demangle(n.Linkage, form); plain != n.Linkage || n.Source == "" {
		return plain
	}
	if form == Short {
		return dropTemplateArguments(n.Source)
	}
	return n.Source
}

// dropTemplateArguments shortens a name from the source, such as
// "box<int>::operator<< <char>".
func dropTemplateArguments(name string) string {
	if strings.IndexByte(name, '<') <= 0 {
		return name
	}
	var short []byte
	depth := 0
	for i := 0; i < len(name); i++ {
		switch c := name[i]; {
		case depth == 0 && strings.HasPrefix(name[i:], "operator"):
			n := len("operator") + len(angledOperator(name[i+len("operator"):]))
			short = append(short, name[i:i+n]...)
			i += n - 1
		case c == '<':
			depth++
		case c == '>' && depth > 0:
			depth--
		case depth == 0:
			short = append(short, c)
		}
	}
	if depth != 0 {
		return name
	}
	return strings.TrimRight(string(short), " ")
}

// angledOperator returns the operator with an angle bracket that s starts with.
func angledOperator(s string) string {
	for _, op := range [...]string{"<=>", "<<=", ">>=", "<<", ">>", "<=", ">=", "->", "<", ">"} {
		if strings.HasPrefix(s, op) {
			return op
		}
	}
	return ""
}

// TrimClone removes the suffixes, such as ".isra.0" and ".cold", that
// compilers give to the copies and parts of a function.
func TrimClone(name string) string {
	for {
		dot := strings.LastIndexByte(name, '.')
		if dot <= 0 || !isCloneWord(name[dot+1:]) {
			return name
		}
		name = name[:dot]
	}
}

func isCloneWord(word string) bool {
	switch word {
	case "cold", "part", "isra", "constprop", "lto_priv", "localalias", "llvm", "__uniq", "__part", "specialized":
		return true
	}
	return word != "" && strings.Trim(word, "0123456789") == ""
}

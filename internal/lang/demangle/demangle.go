// Package demangle turns the names that linkers see into names for people, such
// as "_ZN3geo4areaEi" into "geo::area(int)". It knows C++ and both of Rust's schemes.
//
// The demangling itself is done by github.com/ianlancetaylor/demangle. This package
// adds what a symbolizer needs around it: a [Short] form, a [Name] that remembers
// its forms, the suffixes of compilers' clones ([TrimClone]), and a bound on the
// work. The library has no such bound, and a name of 200 bytes in a damaged or
// hostile file can cost it seconds and hundreds of megabytes. So the size of a C++
// name is estimated first (see isBounded), and one that is too large stays mangled.
package demangle

import (
	"cmp"
	"strings"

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
	itanium := name[1] == 'Z' // C++, or Rust's legacy scheme
	if itanium && !isBounded(mangled) {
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
	// The demangler's string may hold on to twice its length, so a copy is kept instead.
	return strings.Clone(plain + name[len(mangled):])
}

package dwarf

import "bytes"

// A naming is the way in which a language's functions get their full names.
type naming uint8

const (
	namingFlat naming = iota // a name is unique as it stands, as in C and Go
	namingCPlusPlus
	namingD
	namingFortran
	namingAda
	namingZig
)

func namingOf(language uint64) naming {
	switch language {
	case langCPlusPlus, langCPlusPlus03, langCPlusPlus11, langCPlusPlus14, langCPlusPlus17,
		langCPlusPlus20, langCPlusPlus23, langObjCPlusPlus, langRust:
		return namingCPlusPlus
	case langD:
		return namingD
	case langFortran77, langFortran90, langFortran95, langFortran03, langFortran08, langFortran18, langFortran23:
		return namingFortran
	case langAda83, langAda95, langAda2005, langAda2012:
		return namingAda
	case langZig:
		return namingZig
	}
	return namingFlat
}

// separator returns what stands between a scope and its member.
func (n naming) separator() string {
	if n == namingCPlusPlus || n == namingFortran {
		return "::"
	}
	return "."
}

// isQualified reports whether name is whole as the compiler gave it, as are
// GNAT's shop__cart__run, Zig's shop.Box(u8), and what GDC calls D's main.
func (n naming) isQualified(name []byte) bool {
	switch n {
	case namingAda:
		return bytes.Contains(name, []byte("__"))
	case namingD:
		return string(name) == "D main"
	case namingZig:
		return bytes.Contains(name, []byte("."))
	}
	return false
}

// linkageIsFullName reports whether the linkage name of d is its name with its
// scopes, in plain text. It then also tells overloads and instances apart.
func (n naming) linkageIsFullName(d *description) bool {
	switch n {
	case namingZig:
		return len(d.linkage) > 0
	case namingAda:
		return n.isQualified(d.linkage) && !n.isQualified(d.name) && bytes.Contains(d.linkage, d.name)
	case namingFlat:
		// Through LLVM, Zig says that it is C99, and gives its scopes nowhere else.
		scopes, ok := bytes.CutSuffix(d.linkage, d.name)
		return ok && bytes.HasSuffix(scopes, []byte("."))
	}
	return false
}

// fullName returns the name of the function d with its scopes. It may be in
// s.text.
func (s *scratch) fullName(d *description, n naming) ([]byte, error) {
	switch {
	case n.linkageIsFullName(d):
		return d.linkage, nil
	case n == namingFlat, n.isQualified(d.name):
		return d.name, nil
	}
	var err error
	s.text, err = n.appendQualified(s.text[:0], *d, 0)
	// The overloads of a D function, and the instances of a template, have one
	// name. Only the functions that D itself mangles can be either.
	if err == nil && n == namingD && bytes.HasPrefix(d.linkage, []byte("_D")) {
		s.text, err = appendParameters(s.text, d.declared)
	}
	return s.text, err
}

package dwarf

import "cmp"

// appendParameters appends the types of the parameters of a D function, as in
// "(int, const(char)*)". The hidden ones, such as this, are left out.
func appendParameters(dst []byte, function entryRef) ([]byte, error) {
	u := function.unit
	dst = append(dst, '(')
	first := len(dst)
	var e entry
	w := u.enter(function.offset, &e)
	for w.next(kindAny) && w.read(&e) {
		if w.depth > 1 || e.tag != tagFormalParameter || e.has(atArtificial) {
			continue
		}
		if len(dst) > first {
			dst = append(dst, ", "...)
		}
		var err error
		dst, err = u.appendTypeOf(dst, &e, 0)
		if err != nil {
			return dst, err
		}
		if len(dst) > maxString {
			return dst, errLongString
		}
	}
	return append(dst, ')'), cmp.Or(w.err, u.file.table.countWork(w.pos-int(function.offset)))
}

// typeModifiers gives what D writes before and after the type that a tag modifies.
var typeModifiers = map[uint16]struct{ before, after string }{
	tagArrayType:      {"", "[]"},
	tagPointerType:    {"", "*"},
	tagReferenceType:  {"ref ", ""},
	tagSubroutineType: {"", " function"},
	tagConstType:      {"const(", ")"},
	tagImmutableType:  {"immutable(", ")"},
	tagSharedType:     {"shared(", ")"},
}

// appendTypeOf appends the name of the type that e, an entry of u, refers to.
func (u *unit) appendTypeOf(dst []byte, e *entry, depth int) ([]byte, error) {
	switch {
	case depth == maxReferences:
		return dst, errReferences
	case !e.has(atType):
		return append(dst, "void"...), nil
	case e.values[atType].class == classOther:
		// It is a type unit's signature, which is not followed.
		return append(dst, '?'), nil
	}
	ref, err := u.follow(e.values[atType])
	if err != nil {
		return dst, err
	}
	var target entry
	if err := ref.read(&target); err != nil {
		return dst, err
	}
	name, err := ref.unit.text(&target, atName)
	if err != nil || len(name) > 0 {
		return append(dst, name...), err
	}
	modifier := typeModifiers[target.tag]
	dst, err = ref.unit.appendTypeOf(append(dst, modifier.before...), &target, depth+1)
	return append(dst, modifier.after...), err
}

package dwarf

import (
	"cmp"
	"fmt"
	"strings"
	"unsafe"

	"example.com/unspool/internal/lang/demangle"
)

// maxReferences bounds a chain of origins and specifications, and so a cycle.
const maxReferences = 32

var errReferences = fmt.Errorf("a chain of references exceeds the limit of %d", maxReferences)

type foundFunction struct {
	Function
	err error
}

func (f *foundFunction) named() *Function {
	if f.Symbol == "" {
		return nil
	}
	return &f.Function
}

// functionKey lets the units that describe one function share its Function,
// and with that the cost of demangling its name.
type functionKey struct {
	linkage, source string
	line            int
}

// callee returns the function whose inlined copies have the given origin.
func (u *unit) callee(origin uint32) *foundFunction {
	f := u.callees[origin]
	if f == nil {
		if u.callees == nil {
			u.callees = map[uint32]*foundFunction{}
		}
		f = u.file.table.findFunction(place{u, origin})
		u.callees[origin] = f
		u.file.table.keep(mapEntrySize)
	}
	return f
}

func (t *Table) findFunction(p place) *foundFunction {
	d, err := describe(p)
	key := functionKey{alias(d.linkage), alias(d.name), d.line}
	mangled := demangle.IsMangled(key.linkage)
	if mangled && !t.opts.QualifyAll {
		key.source = ""
	} else if err == nil && key.source != "" && hasScopes(cmp.Or(d.declared.unit.language, p.unit.language)) {
		t.scratch.text, err = appendQualified(t.scratch.text[:0], d, 0)
		if err == nil {
			key.source = alias(t.scratch.text)
		}
	}
	shared := mangled && err == nil
	if shared {
		if f := t.functions[key]; f != nil {
			return f
		}
	}
	size := len(key.linkage) + len(key.source)
	if err := t.spend(size); err != nil {
		return &foundFunction{err: err}
	}
	key.linkage, key.source = strings.Clone(key.linkage), strings.Clone(key.source)
	f := &foundFunction{err: err}
	f.Linkage, f.Source, f.Symbol, f.Line = key.linkage, key.source, cmp.Or(key.linkage, key.source), key.line
	if shared {
		t.functions[key] = f
		size += 2 * mapEntrySize
	}
	t.keep(size + int(unsafe.Sizeof(*f)))
	return f
}

// alias views b as a string, which must not outlive the lookup.
func alias(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// A description is what an entry and those it completes say of it.
type description struct {
	name, linkage []byte
	line          int
	tag           uint16
	declared      place // the end of the chain, which is inside the right scopes
}

// describe follows abstract origins (3.3.8) and specifications (2.13.2) from
// p. The first entry that has an attribute gives it.
func describe(p place) (description, error) {
	var d description
	var e entry
	for range maxReferences {
		d.declared = p
		if err := p.read(&e); err != nil {
			return d, err
		}
		d.tag = e.tag
		d.line = cmp.Or(d.line, int(uint32(e.number(atDeclLine))))
		if err := d.takeNames(p.unit, &e); err != nil {
			return d, err
		}
		next := atAbstractOrigin
		if !e.has(next) {
			next = atSpecification
		}
		if !e.has(next) || e.values[next].class == classOther { // a type's signature is not followed
			return d, nil
		}
		var err error
		if p, err = p.unit.follow(e.values[next]); err != nil {
			return d, err
		}
	}
	return d, errReferences
}

func (d *description) takeNames(u *unit, e *entry) (err error) {
	if d.linkage == nil {
		d.linkage, err = u.text(e, atLinkageName)
	}
	if d.name == nil && err == nil {
		d.name, err = u.text(e, atName)
	}
	return err
}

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

// A foundFunction is as much of a Function as could be read.
type foundFunction struct {
	Function
	err error
}

// named returns the Function, or nil if it has no name.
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
func (c *unitCode) callee(origin uint32) *foundFunction {
	f := c.callees[origin]
	if f == nil {
		if c.callees == nil {
			c.callees = map[uint32]*foundFunction{}
		}
		t := c.entries.file.table
		f = t.findFunction(entryRef{c.entries, origin})
		c.callees[origin] = f
		t.charge(mapEntrySize)
	}
	return f
}

// findFunction returns the function that the entry at ref describes.
func (t *Table) findFunction(ref entryRef) *foundFunction {
	d, err := describe(ref)
	key := functionKey{linkage: borrowString(d.linkage), source: borrowString(d.name), line: d.line}
	mangled := demangle.IsMangled(key.linkage)
	// A partial unit, which dwz makes, may state no language of its own.
	naming := namingOf(cmp.Or(d.declared.unit.language, ref.unit.language))
	switch {
	case mangled && !t.opts.QualifyAll:
		// The mangled name holds the scopes, which spares a walk over the unit.
		key.source = ""
	case err == nil && key.source != "":
		s := newScratch()
		defer s.release()
		var full []byte
		full, err = s.fullName(&d, naming)
		if err == nil {
			key.source = borrowString(full)
		}
	}

	shared := mangled && err == nil
	known := &t.functions[len(key.linkage)%shards]
	if shared {
		if f := known.get(key); f != nil {
			return f
		}
	}
	size := len(key.linkage) + len(key.source)
	if err := t.countWork(size); err != nil {
		return &foundFunction{err: err}
	}
	key.linkage = strings.Clone(key.linkage)
	key.source = strings.Clone(key.source)
	f := &foundFunction{err: err}
	f.Linkage = key.linkage
	f.Source = key.source
	f.Symbol = cmp.Or(key.linkage, key.source)
	if key.linkage == "" && naming != namingCPlusPlus && len(d.name) != len(key.source) {
		// The symbol of a nested function has no scopes: gfortran's is inner.0.
		f.Symbol = string(d.name)
		size += len(f.Symbol)
	}
	f.Line = key.line
	if shared {
		f = known.add(key, f)
		size += 2 * mapEntrySize
	}
	t.charge(size + int(unsafe.Sizeof(*f)))
	return f
}

// borrowString views b as a string, which must not outlive the lookup.
func borrowString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// A description gathers what is said of a function or scope. That is spread over
// a chain of entries: an inlined or out-of-line copy refers to the abstract
// function, which refers to the declaration inside a class or namespace.
type description struct {
	name, linkage []byte
	line          int
	tag           uint16
	declared      entryRef // the end of the chain, which is inside the right scopes
	parent        entryRef // the scope, if an entry names it; otherwise it has no unit
}

// describe follows abstract origins (3.3.8) and specifications (2.13.2) from
// ref. The first entry that has an attribute gives it.
func describe(ref entryRef) (description, error) {
	var d description
	var e entry
	for range maxReferences {
		d.declared = ref
		if err := ref.read(&e); err != nil {
			return d, err
		}
		d.tag = e.tag
		d.line = cmp.Or(d.line, int(uint32(e.number(atDeclLine))))
		if err := d.takeNames(ref.unit, &e); err != nil {
			return d, err
		}
		if err := d.takeParent(ref.unit, &e); err != nil {
			return d, err
		}
		next := atAbstractOrigin
		if !e.has(next) {
			next = atSpecification
		}
		// A reference of classOther is a type unit's signature, which is not followed.
		if !e.has(next) || e.values[next].class == classOther {
			return d, nil
		}
		var err error
		ref, err = ref.unit.follow(e.values[next])
		if err != nil {
			return d, err
		}
	}
	return d, errReferences
}

// takeNames takes from e the names that d still lacks.
func (d *description) takeNames(u *unit, e *entry) (err error) {
	if d.linkage == nil {
		d.linkage, err = u.text(e, atLinkageName)
	}
	if d.name == nil && err == nil {
		d.name, err = u.text(e, atName)
	}
	return err
}

// takeParent takes the scope that e names, if d still lacks one.
func (d *description) takeParent(u *unit, e *entry) (err error) {
	if e.has(atZigParent) && d.parent.unit == nil {
		d.parent, err = u.follow(e.values[atZigParent])
	}
	return err
}

package dwarf

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
)

// maxScopes bounds the scopes around a function, and so a cycle of them.
const maxScopes = 256

// A scopeTree tells which scope an entry is in, since entries do not point at
// their parents. Those from starts[i] on are in the entry at owners[i], or at
// the top if that is 0.
type scopeTree struct {
	starts, owners []uint32
	err            error
}

// enclosing returns the offset of the scope around the entry at offset, or 0.
func (u *unit) enclosing(offset uint32) (uint32, error) {
	scopes := lazily(&u.scoping, &u.scopes, u.readScopes)
	if i := lastAtOrBelow(scopes.starts, offset); i >= 0 {
		return scopes.owners[i], scopes.err
	}
	return 0, scopes.err
}

func (u *unit) readScopes() *scopeTree {
	type ancestor struct {
		depth  int
		offset uint32
	}
	t := u.file.table
	ancestors := []ancestor{{depth: -1}}
	var starts, owners []uint32
	var last uint32
	var root entry
	w := u.enter(u.root, &root)
	// Only functions and their scopes are ever looked up, and a function is of
	// kindScope too, so other entries need no place in the tree.
	for w.next(kindScope) {
		w.skip()
		for ancestors[len(ancestors)-1].depth >= w.minDepth {
			ancestors = ancestors[:len(ancestors)-1]
		}
		if owner := ancestors[len(ancestors)-1].offset; owner != last {
			starts = append(starts, w.offset)
			owners = append(owners, owner)
			last = owner
		}
		ancestors = append(ancestors, ancestor{w.depth, w.offset})
	}
	tree := &scopeTree{
		starts: slices.Clone(starts),
		owners: slices.Clone(owners),
		err:    cmp.Or(w.err, t.countWork(w.pos)),
	}
	t.charge(sizeOf(tree.starts) + sizeOf(tree.owners))
	return tree
}

// scopeOf returns the entry of the scope that d is in, which has no unit if d
// is at the top.
func (n naming) scopeOf(d *description) (entryRef, error) {
	if n == namingZig {
		// Zig lays its entries side by side, and has each name its parent.
		return d.parent, nil
	}
	owner, err := d.declared.unit.enclosing(d.declared.offset)
	if err != nil || owner == 0 {
		return entryRef{}, err
	}
	return entryRef{d.declared.unit, owner}, nil
}

// appendQualified appends the name of d after those of its scopes. GCC gives no
// mangled name to a function with internal linkage, so this is all there is.
func (n naming) appendQualified(dst []byte, d description, depth int) ([]byte, error) {
	if depth == maxScopes {
		return dst, fmt.Errorf("a function's scopes exceed the limit of %d", maxScopes)
	}
	if n.isQualified(d.name) {
		return append(dst, d.name...), nil
	}
	owner, err := n.scopeOf(&d)
	if owner.unit == nil {
		return append(dst, d.name...), err
	}
	scope, err := describe(owner)
	if err != nil {
		return dst, err
	}
	if n == namingCPlusPlus && scope.tag == tagModule {
		// Clang's modules hold whole headers, and are no part of a name.
		return append(dst, d.name...), nil
	}
	if len(scope.name) == 0 {
		scope.name = anonymousScopeName(scope.tag, d.name)
	}
	dst, err = n.appendQualified(dst, scope, depth+1)
	if err != nil {
		return dst, err
	}
	if len(dst) > maxString {
		return dst, errLongString
	}
	dst = append(dst, n.separator()...)
	return append(dst, d.name...), nil
}

// anonymousScopeName names a scope that has no name, given that of one of its members.
func anonymousScopeName(tag uint16, member []byte) []byte {
	switch {
	case tag == tagNamespace:
		return []byte("(anonymous namespace)")
	case bytes.HasPrefix(member, []byte("operator()")):
		return []byte("{lambda}")
	}
	return []byte("{unnamed type}")
}

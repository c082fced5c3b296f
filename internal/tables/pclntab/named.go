package pclntab

// Named returns the first function of that name. The table has no index of names, but
// the runtime's own functions come early.
func (t *Table) Named(name string) (Record, bool) {
	for i := range t.count {
		if r, ok := t.record(i); ok && string(r.Name()) == name {
			return r, true
		}
	}
	return Record{}, false
}

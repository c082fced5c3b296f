package symtab

import (
	"debug/elf"
	"errors"

	"example.com/unspool/internal/elf/objfile"
)

// Sources says which tables a module has.
type Sources struct {
	Symtab bool // .symtab in the file itself
	Debug  bool // .symtab in the separate debug file, which was used
	Mini   bool // MiniDebugInfo, which was used
	Dynsym bool // .dynsym, which names exported functions only
	// Damage says why a table that is present could not be read.
	Damage error
}

// Sources reports which tables there were.
func (t *Table) Sources() Sources { return t.sources }

// chooseTables decides which tables to read. A whole .symtab repeats everything
// in the others, and MiniDebugInfo leaves out what .dynsym has.
func (t *Table) chooseTables() {
	dynamic, err := readDynsym(t.module.Main)
	t.noteDamage(err)
	t.dynamic = dynamic
	t.sources.Dynsym = dynamic != nil

	if symtab := t.largestSymtab(); symtab != nil {
		t.tables = append(t.tables, symtab)
		// One with far fewer globals than .dynsym was cut down by strip --keep-symbol.
		isWhole := 2*symtab.globals() >= dynamic.globals()
		if isWhole {
			return
		}
	}

	miniFile, err := t.module.Mini()
	t.noteDamage(err)
	if mini := t.readSymtab(miniFile); mini != nil {
		t.tables = append(t.tables, mini)
		t.sources.Mini = true
	}
	if dynamic != nil {
		t.tables = append(t.tables, dynamic)
	}
	t.exportedOnly = !t.sources.Mini
}

// largestSymtab returns the .symtab of the file or of its debug file, or nil.
func (t *Table) largestSymtab() *elfTable {
	own := t.readSymtab(t.module.Main)
	t.sources.Symtab = own != nil
	if own != nil && t.module.Main.Stored(".debug_info") != nil {
		return own // nothing was stripped, so no debug file is looked for
	}
	// A debug file that was refused is reported by whoever asks for lines.
	debugFile, _ := t.module.Debug()
	if separate := t.readSymtab(debugFile); separate.len() > own.len() {
		t.sources.Debug = true
		return separate
	}
	return own
}

// readSymtab returns nil if f is nil, or its .symtab is absent or damaged.
func (t *Table) readSymtab(f *objfile.ELF) *elfTable {
	table, err := readSectionTable(f, elf.SHT_SYMTAB)
	t.noteDamage(err)
	return table
}

func (t *Table) noteDamage(err error) {
	t.sources.Damage = errors.Join(t.sources.Damage, err)
}

package symbol

import (
	"debug/elf"
	"errors"
	"fmt"
	"iter"
	"strings"
	"unicode"

	"example.com/unspool/internal/elf/elfdwarf"
	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/objfile/bridge"
	"example.com/unspool/internal/elf/symtab"
	"example.com/unspool/internal/lang/demangle"
	"example.com/unspool/internal/tables/pclntab"
	"example.com/unspool/module"
)

// Address returns the ELF address of the function or variable with the given
// name. A C++ or Rust function may also be named as Full or Short show it, if
// that leaves no doubt. An unknown name is ErrNotFound.
func (s *Symbolizer) Address(m *module.Module, name string) (addr uint64, err error) {
	if m == nil {
		return 0, unknownName(name)
	}
	err = bridge.HandleOf(m).ForNames().Use(func(o *objfile.OpenModule) (err error) {
		addr, err = findAddress(o, name)
		if !errors.Is(err, ErrNotFound) {
			return err
		}
		// An index has the symbols of files that may no longer be at hand.
		if saved, _ := o.Saved(); saved != nil {
			addr, err = findSavedAddress(saved, name)
		}
		return err
	})
	return addr, err
}

// An unknownName is ErrNotFound, in words that suit a name.
type unknownName string

func (e unknownName) Error() string { return fmt.Sprintf("symbol: nothing is named %q", string(e)) }
func (e unknownName) Unwrap() error { return ErrNotFound }

// findAddress tries the cheap ways first: the name as the symbol tables spell it,
// then as Go's table does, and only then demangled.
func findAddress(o *objfile.OpenModule, name string) (uint64, error) {
	if o.Main.Type == elf.ET_REL {
		return 0, elfdwarf.ErrNotLinked(o.Main)
	}
	table, err := symtab.Of(o)
	if err != nil {
		return 0, err
	}
	if sym, ok := table.Find(name); ok {
		return sym.Start, nil
	}
	goTable, err := pclntab.Of(o)
	if err != nil {
		return 0, err
	}
	if goTable != nil {
		for fn := range goTable.Functions() {
			if fn.Name == name {
				return fn.Start, nil
			}
		}
	}
	return findDemangled(func(yield func(string, uint64) bool) {
		for sym := range table.All() {
			if !yield(sym.Name, sym.Start) {
				return
			}
		}
	}, name)
}

// findDemangled returns the address of the one symbol that demangles to name.
func findDemangled(symbols iter.Seq2[string, uint64], name string) (addr uint64, err error) {
	hint := mangledHint(name)
	match := ""
	for symbol, start := range symbols {
		if !demangle.IsMangled(symbol) || !strings.Contains(symbol, hint) {
			continue
		}
		// A part or copy, such as f.cold, would make every name of f ambiguous.
		isClone := demangle.TrimClone(symbol) != symbol
		isAlias := match != "" && start == addr
		if isClone || isAlias || !demanglesTo(symbol, name) {
			continue
		}
		if match != "" {
			return 0, fmt.Errorf("symbol: %q is ambiguous: %s and %s both match", name, match, symbol)
		}
		addr, match = start, symbol
	}
	if match == "" {
		return 0, unknownName(name)
	}
	return addr, nil
}

func demanglesTo(mangled, name string) bool {
	return demangle.Demangle(mangled, demangle.Full) == name || demangle.Demangle(mangled, demangle.Short) == name
}

// mangledHint returns a word that any mangled form of name contains, which
// spares demangling most symbols. Only a plain last component is sure to be
// spelled out.
func mangledHint(name string) string {
	name, _, _ = strings.Cut(name, "(")
	word := name[strings.LastIndexByte(name, ':')+1:]
	// Operators, and some names in std, are mangled as codes of two letters.
	abbreviated := strings.HasPrefix(word, "operator") || strings.HasPrefix(name, "std::")
	if abbreviated || strings.ContainsFunc(word, needsEncoding) {
		return ""
	}
	return word
}

// needsEncoding reports whether r cannot stand for itself in a mangled name.
func needsEncoding(r rune) bool {
	inIdentifier := r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r)
	return r > unicode.MaxASCII || !inIdentifier
}

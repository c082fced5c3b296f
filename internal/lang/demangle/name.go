package demangle

import (
	"strings"
	"sync/atomic"
)

// A Name is what a function is called. It remembers each form that was asked
// for, and is safe for concurrent use.
type Name struct {
	Linkage string // as the linker saw it; empty if unknown
	Source  string // as the source spells it; empty if unknown
	shown   [forms]atomic.Pointer[string]
}

// Shown returns the name in the given form, if that takes no work.
func (n *Name) Shown(form Form) (name string, ok bool) {
	if n.Linkage == "" && form == Full {
		return n.Source, true
	}
	if shown := n.shown[form].Load(); shown != nil {
		return *shown, true
	}
	return "", false
}

// Show returns the name in the given form, and how many bytes of heap this
// call added to n and memo.
func (n *Name) Show(form Form, memo *Memo) (name string, grew int) {
	if shown, ok := n.Shown(form); ok {
		return shown, 0
	}
	// The demangled linkage name is preferred, as it has the scopes and parameters.
	shown, grew := memo.demangle(n.Linkage, form)
	if shown == n.Linkage && n.Source != "" {
		shown = n.fromSource(form)
		if shown != n.Source {
			grew += len(shown)
		}
	}
	n.shown[form].Store(&shown)
	const stringHeader = 16
	return shown, grew + stringHeader
}

func (n *Name) fromSource(form Form) string {
	switch {
	case form == Full:
		return n.Source
	case strings.HasPrefix(n.Linkage, "_D"):
		return dropParameters(n.Source)
	}
	return dropTemplateArguments(n.Source)
}

// dropParameters shortens the name of a D function, such as
// "shop.Box!(int, long).run(const(char)*)".
func dropParameters(name string) string {
	if !strings.HasSuffix(name, ")") {
		return name
	}
	depth := 0
	for i := len(name) - 1; i > 0; i-- {
		switch name[i] {
		case ')':
			depth++
		case '(':
			depth--
		}
		if depth == 0 {
			return name[:i]
		}
	}
	return name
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
			// The brackets in an operator's own name open and close nothing.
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

package symbol

import (
	"example.com/unspool/internal/addr2line/bulk"
	"example.com/unspool/internal/elf/objfile"
)

func init() { bulk.Append = appendInBulk }

func appendInBulk(dst []Location, o *objfile.OpenModule, addr uint64, names bulk.Demangling) ([]Location, error) {
	l := lookup{module: o, addr: addr, showsOneName: names == bulk.InnermostName}
	if names == bulk.NoName {
		l.names = Mangled
	}
	return l.appendAnswer(dst, false)
}

package goroutines

import (
	"bytes"
	"debug/buildinfo"
	"fmt"
	"io"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/lang"
	"example.com/unspool/internal/tables/pclntab"
)

// A program is a file with a Go runtime in it, as one process has loaded it. All its
// addresses are the process's.
type program struct {
	*layout
	file lang.File
	image
}

// An image answers what only the program's file can. Each method gives a zero
// result if the file cannot be read.
type image interface {
	// variablesOf returns addresses among which are those of the variables that the
	// named functions use. Some may be the address of nothing.
	variablesOf(functions ...string) []uint64
	// functionAt returns the name and the start of the Go function that holds pc.
	functionAt(pc uint64) (name string, start uint64)
	// ReadMemory reads what the file holds for an address. A core leaves out constants.
	ReadMemory(p []byte, addr uint64) (int, error)
}

// openProgram returns nil, and no error, for a file without Go code.
func openProgram(file lang.File) (*program, error) {
	var found *layout
	err := file.Use(func(o *objfile.OpenModule) error {
		table, err := pclntab.Of(o)
		if table == nil {
			return err
		}
		info, err := buildinfo.Read(bytes.NewReader(o.Main.Bytes()))
		if err != nil {
			return fmt.Errorf("it does not say which version of Go built it: %w", err)
		}
		found, err = layoutOf(info.GoVersion)
		return err
	})
	if err != nil || found == nil {
		return nil, err
	}
	return &program{layout: found, file: file, image: fileImage{file}}, nil
}

// A fileImage is the image of a real program.
type fileImage struct{ file lang.File }

// withTable runs fn while the file is open. A file that has changed is reported by
// the stacks, which all need it.
func (f fileImage) withTable(fn func(*objfile.ELF, *pclntab.Table)) {
	_ = f.file.Use(func(o *objfile.OpenModule) error {
		table, err := pclntab.Of(o)
		if table != nil {
			fn(o.Main, table)
		}
		return err
	})
}

func (f fileImage) variablesOf(functions ...string) (addrs []uint64) {
	f.withTable(func(elf *objfile.ELF, table *pclntab.Table) {
		for _, name := range functions {
			record, ok := table.Named(name)
			if !ok {
				continue
			}
			code := elf.At(record.Start)
			code = code[:min(uint64(len(code)), record.End-record.Start, maxScannedCode)]
			for _, addr := range references(elf.Arch, code, record.Start) {
				addrs = append(addrs, addr+f.file.Bias)
			}
		}
	})
	return addrs
}

func (f fileImage) functionAt(pc uint64) (name string, start uint64) {
	f.withTable(func(_ *objfile.ELF, table *pclntab.Table) {
		if record, ok := table.Lookup(pc - f.file.Bias); ok {
			name, start = string(record.Name()), record.Start+f.file.Bias
		}
	})
	return name, start
}

func (f fileImage) ReadMemory(p []byte, addr uint64) (n int, err error) {
	f.withTable(func(elf *objfile.ELF, _ *pclntab.Table) { n = copy(p, elf.At(addr-f.file.Bias)) })
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

package python

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"regexp"

	"example.com/unspool/internal/elf/objfile"
	"example.com/unspool/internal/elf/symtab"
	"example.com/unspool/internal/lang"
)

// Find returns a Reader of the interpreters that p has loaded, or nil if there is none that
// it can read. It uses only files, and warns of each interpreter that it refuses.
//
// A process can have more than one: a static python whose extension module is linked
// against libpython has a second, which never starts.
func Find(p *lang.Process) *Reader {
	var r Reader
	for file := range p.Files() {
		err := file.Use(func(o *objfile.OpenModule) error {
			in, err := interpreterIn(o, file)
			if in != nil {
				r.interpreters = append(r.interpreters, in)
			}
			return err
		})
		if err != nil {
			p.Warn(fmt.Errorf("the Python frames are not shown: %s: %w", file.Name, err))
		}
	}
	if len(r.interpreters) == 0 {
		return nil
	}
	return &r
}

// interpreterName matches the usual names of the program and the library.
var interpreterName = regexp.MustCompile(`^(?:lib)?python(\d\.\d+)[dmtu]*(?:$|\.so)`)

// interpreterIn returns nil, and no error, for a file that is no interpreter.
func interpreterIn(o *objfile.OpenModule, file lang.File) (*interpreter, error) {
	named := interpreterName.FindStringSubmatch(path.Base(file.Name))
	// From 3.10 _PyRuntime has a section of its own, which outlives stripping.
	section := o.Main.Find(".PyRuntime")
	if section == nil && named == nil {
		return nil, nil
	}
	addressOf := func(name string) uint64 {
		table, err := symtab.Of(o)
		if err != nil {
			return 0 // damage is reported with the names
		}
		symbol, _ := table.Find(name)
		return symbol.Start
	}

	var runtime uint64
	switch {
	case section != nil:
		runtime = section.Addr
	case addressOf("Py_GetVersion") == 0:
		return nil, nil // a program that only calls libpython
	default:
		runtime = addressOf("_PyRuntime")
	}

	var l layout
	var minor int
	var err error
	table := o.Main.At(runtime)
	switch {
	case runtime != 0 && bytes.HasPrefix(table, []byte(ownCookie)):
		l, minor, err = ownLayout(table)
	case runtime != 0 && addressOf("Py_Version") != 0:
		l, minor, err = layoutBeforeOwnTable(o.Main.At(addressOf("Py_Version")))
	case runtime != 0 && addressOf("PyGC_Enable") != 0:
		// That function came with 3.10, and Py_Version with 3.11.
		l, minor = layouts[build{minor: 10}], 10
	case named != nil && addressOf("Py_GetVersion") != 0:
		err = unsupported(named[1])
	default:
		err = errors.New("it has no symbols, and so does not say which version of CPython it is")
	}
	if err != nil {
		return nil, err
	}
	return newInterpreter(l, minor, runtime+file.Bias), nil
}

// layoutBeforeOwnTable returns the layout for the bytes of Py_Version.
func layoutBeforeOwnTable(pyVersion []byte) (l layout, minor int, err error) {
	if len(pyVersion) < 8 {
		return l, 0, errors.New("its Py_Version cannot be read")
	}
	v := version(word(pyVersion, 0))
	l, err = layoutOf(v, false)
	if err == nil && l.own != nil {
		err = errOwnTable // only that tells whether the build is free-threaded
	}
	return l, v.minor(), err
}

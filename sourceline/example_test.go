package sourceline_test

import (
	"debug/elf"
	"fmt"
	"log"
	"path"

	"example.com/unspool/sourceline"
)

// elfSections serves the sections of a file that debug/elf has opened.
type elfSections struct{ *elf.File }

func (f elfSections) Section(name string) ([]byte, error) {
	if s := f.File.Section(name); s != nil {
		return s.Data()
	}
	return nil, nil
}

func Example() {
	f, err := elf.Open("../internal/testbins/data/x86-64/calls-gcc")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	table, err := sourceline.New(elfSections{f}, nil)
	if err != nil {
		log.Fatal(err)
	}
	locs, err := table.Resolve(nil, 0x40021a)
	if err != nil {
		log.Fatal(err)
	}
	for _, l := range locs {
		fmt.Println(l.Function, path.Base(l.File), l.Line, l.Inlined)
	}
	// Output:
	// scale calls.c 14 true
	// check calls.c 19 true
	// middle calls.c 27 false
}

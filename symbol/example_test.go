package symbol_test

import (
	"fmt"
	"log"
	"path"

	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

func Example() {
	store := module.NewStore(nil)
	defer func() { _ = store.Close() }()
	program := store.Module(module.Ref{Path: "../internal/testbins/data/x86-64/calls-gcc"})

	locs, err := symbol.New(nil).AppendELF(nil, program, 0x40021a)
	if err != nil {
		log.Print(err) // locs still holds what is known
	}
	for _, l := range locs {
		fmt.Printf("%s at %s:%d\n", l.Function, path.Base(l.File), l.Line)
	}
	// Output:
	// scale at calls.c:14
	// check at calls.c:19
	// middle at calls.c:27
}

func ExampleSymbolizer_Address() {
	store := module.NewStore(nil)
	defer func() { _ = store.Close() }()
	program := store.Module(module.Ref{Path: "../internal/testbins/data/riscv64/calls-clang"})

	s := symbol.New(&symbol.Options{NoLines: true})
	addr, err := s.Address(program, "outer")
	if err != nil {
		log.Fatal(err)
	}
	locs, _ := s.AppendELF(nil, program, addr+4)
	fmt.Printf("%s+%d\n", locs[0].Function, locs[0].Offset)
	// Output: outer+4
}

package symbol_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"example.com/unspool/module"
	"example.com/unspool/symbol"
)

func ExampleSaveIndex() {
	dir, err := os.MkdirTemp("", "indexes")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	program := module.NewStore(nil).Module(module.Ref{Path: "../internal/testbins/data/arm64/calls-gcc"})
	info, err := program.Info()
	if err != nil {
		log.Fatal(err)
	}

	path := module.IndexPath(dir, info.BuildID)
	if err := symbol.SaveIndex(context.Background(), path, program, nil); err != nil {
		log.Fatal(err)
	}

	// Later, or elsewhere, the build ID is enough.
	store := module.NewStore(&module.Options{IndexDirs: []string{dir}})
	saved := store.Module(module.Ref{BuildID: info.BuildID})

	locations, err := symbol.New(nil).AppendOffset(nil, saved, 0x1f0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(locations[0].Function, locations[0].File, locations[0].Line)
	// Output: fault /src/calls.c 8
}

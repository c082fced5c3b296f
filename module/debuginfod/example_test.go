package debuginfod_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"

	"example.com/unspool/module"
	"example.com/unspool/module/debuginfod"
)

// With DEBUGINFOD_URLS unset there is no server, and nothing is sent anywhere.
func Example() {
	store := module.NewStore(nil)
	defer func() { _ = store.Close() }()
	ctx := context.Background()

	client := debuginfod.FromEnv()
	m := store.Module(module.Ref{Path: "/opt/app/server", BuildID: "5e1f0c7a9b3d2e48"})
	if err := m.Fetch(ctx, client); errors.Is(err, fs.ErrNotExist) {
		fmt.Println("no server has it")
	} else if err != nil {
		log.Print(err) // the module is still as usable as it was
	}
	// Output: no server has it
}

package symbolize_test

import (
	"context"
	"log"
	"os"
	"strings"

	"example.com/unspool/symbolize"
)

func ExampleLog() {
	crash := strings.NewReader("12:00:02 E ./app[0x40025c]\n12:00:03 bye\n")
	opts := &symbolize.Options{Executable: "../internal/testbins/data/x86-64/signals-gcc"}
	if err := symbolize.Log(context.Background(), os.Stdout, crash, opts); err != nil {
		log.Fatal(err)
	}
	// Output:
	// 12:00:02 E ./app[0x40025c] in record at /src/signals.c:14
	// 12:00:02 E     inlined in on_user at /src/signals.c:21
	// 12:00:03 bye
}

// Cursor prints each frame's ip, name, offset and registers, as the classic
// libunwind backtrace does, for every thread of a core or snapshot.
//
//	go run ./examples/cursor core
package main

import (
	"cmp"
	"fmt"
	"io"
	"log"
	"os"

	"example.com/unspool/capture"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

func backtrace(w io.Writer, u *unwind.Unwinder, s *symbol.Symbolizer, t *unwind.Thread) {
	var c unwind.Cursor
	for c.Reset(u, t); c.Next(); { // unw_init_remote, unw_step
		f := c.Frame()

		// unw_get_proc_name. Addr is within the call that PC returns from.
		locations, _ := s.AppendProcess(nil, t.Space, f.Addr())
		name := "??"
		if l := locations[len(locations)-1]; l.Function != "" {
			name = fmt.Sprintf("%s+%#x", l.Function, l.Offset+f.PC-f.Addr())
		}
		fmt.Fprintf(w, "ip=%#x sp=%#x %q\n   ", f.PC, f.SP, name)

		// unw_get_reg. A caller has only the registers that its callees preserved.
		regs := c.Regs()
		for r, value := range regs.All() {
			fmt.Fprintf(w, " %s=%#x", regs.Arch().RegName(r), value)
		}
		fmt.Fprintln(w)
	}
	fmt.Fprintln(w, "end:", c.End())
}

func run(w io.Writer, path string) error {
	store := module.NewStore(nil)
	defer func() { _ = store.Close() }()
	r, err := capture.Open(path, store, nil)
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()

	u, s := unwind.New(nil), symbol.New(&symbol.Options{NoLines: true})
	for sample, err := range r.Samples() {
		if err != nil {
			return err
		}
		fmt.Fprintln(w, "thread", cmp.Or(sample.TID, sample.PID))
		backtrace(w, u, s, &sample.Thread)
	}
	return nil
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: cursor CORE")
	}
	if err := run(os.Stdout, os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

//go:build amd64 || arm64 || riscv64

package capture_test

import (
	"context"
	"fmt"
	"log"
	"os/exec"
	"reflect"
	"strings"

	"example.com/unspool/capture"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// startCat starts a process to look at, and waits until it is in its main loop.
func startCat() (pid int, stop func()) {
	cat := exec.Command("cat")
	stdin, _ := cat.StdinPipe()
	stdout, _ := cat.StdoutPipe()
	if err := cat.Start(); err != nil {
		log.Fatal(err)
	}
	fmt.Fprintln(stdin, "ready")
	var echo string
	if _, err := fmt.Fscanln(stdout, &echo); err != nil {
		log.Fatal(err)
	}
	return cat.Process.Pid, func() {
		_ = stdin.Close()
		_ = cat.Wait()
	}
}

// The stack of each thread of another process.
func ExampleProcess() {
	pid, stop := startCat()
	defer stop()

	r, err := capture.Process(context.Background(), pid, nil, nil)
	if err != nil {
		log.Fatal(err) // names the permission that is missing
	}
	defer func() { _ = r.Close() }()
	unwinder := unwind.New(nil)
	for s, err := range r.Samples() { // the process is running again by now
		if err != nil {
			log.Fatal(err)
		}
		frames, _ := unwinder.Append(nil, &s.Thread)
		fmt.Printf("%s: main thread %v, has callers %v\n", s.Name, s.TID == pid, len(frames) > 1)
	}
	// Output: cat: main thread true, has callers true
}

// The address space of another process, which is not stopped. A profiler puts such a Space
// in each unwind.Thread that it fills.
func ExampleSpaceOf() {
	pid, stop := startCat()
	defer stop()

	space, err := capture.SpaceOf(pid, nil, nil)
	if err != nil {
		log.Fatal(err)
	}
	for m := range space.All() {
		if m.Name == "[vdso]" {
			_, err := m.Module.Info()
			fmt.Println(m.Name, "can be read:", err == nil)
		}
	}
	// Output: [vdso] can be read: true
}

// A program names an address of its own.
func ExampleSelf() {
	space, err := capture.Self(module.NewStore(nil))
	if err != nil {
		log.Fatal(err)
	}
	addr := uint64(reflect.ValueOf(strings.Fields).Pointer())
	locations, _ := symbol.New(nil).AppendProcess(nil, space, addr)
	fmt.Println(locations[0].Function)
	// Output: strings.Fields
}

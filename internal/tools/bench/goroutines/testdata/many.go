// Many parks as many goroutines as its argument says, at several depths, and panics.
package main

import (
	"os"
	"runtime"
	"strconv"
	"sync"
	"time"
)

var (
	started sync.WaitGroup
	never   = make(chan int)
)

//go:noinline
func nest(depth int) {
	if depth > 0 {
		nest(depth - 1)
		return
	}
	started.Done()
	<-never
}

func main() {
	count, _ := strconv.Atoi(os.Args[1])
	started.Add(count)
	for i := range count {
		go nest(i % 10)
	}
	started.Wait()
	runtime.Gosched()
	time.Sleep(100 * time.Millisecond)
	panic("out of patience")
}

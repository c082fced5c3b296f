// A mixed Go workload: JSON, regular expressions, sorting, channels and garbage.
// Runs for the number of CPU seconds given as its argument.
package main

import (
	"encoding/json"
	"math/rand"
	"os"
	"regexp"
	"sort"
	"strconv"
	"syscall"
)

type node struct {
	Key      string
	Children []*node
}

func tree(depth int) *node {
	n := &node{Key: "k" + strconv.Itoa(rand.Int())}
	for i := 0; i < 3 && depth > 0; i++ {
		n.Children = append(n.Children, tree(depth-1))
	}
	return n
}

var word = regexp.MustCompile(`\w+`)

func oneRound(done chan<- int) {
	text, _ := json.Marshal(tree(6))
	_ = json.Unmarshal(text, new(node))
	words := word.FindAllString(string(text), -1)
	sort.Strings(words)
	done <- len(words)
}

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	done := make(chan int)
	for used := new(syscall.Rusage); float64(used.Utime.Nano()) < seconds*1e9; _ = syscall.Getrusage(syscall.RUSAGE_SELF, used) {
		go oneRound(done)
		go oneRound(done)
		<-done
		<-done
	}
}

// Profiler is the inner loop of a sampling profiler: register and stack dumps
// go in, and a count for each distinct stack comes out, as flame graph tools
// read it.
//
//	go run ./examples/profiler perf.data
//
// The dumps come from a recording or a snapshot here. An agent that reads the
// kernel's ring buffer would fill an unwind.Thread itself, with Regs from
// machine.PerfRegs, Stack from the sample and Space from Store.ReadMaps.
package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"slices"
	"strings"

	"example.com/unspool/capture"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// A profile counts stacks by their addresses. Names can wait until the end.
type profile struct {
	unwinder *unwind.Unwinder
	stacks   map[*module.Space]map[string]*stack
	frames   []unwind.Frame // reused by each add, as is key
	key      []byte
}

type stack struct {
	frames []unwind.Frame
	end    unwind.Reason
	count  int
}

func newProfile() *profile {
	return &profile{unwinder: unwind.New(nil), stacks: map[*module.Space]map[string]*stack{}}
}

// add allocates nothing for a stack that it has seen before.
func (p *profile) add(t *unwind.Thread) {
	var end unwind.End
	p.frames, end = p.unwinder.Append(p.frames[:0], t)
	p.key = append(p.key[:0], byte(end.Reason))
	for _, f := range p.frames {
		p.key = binary.LittleEndian.AppendUint64(p.key, f.Addr())
	}
	// An address means something only in its Space, which never changes.
	s := p.stacks[t.Space][string(p.key)]
	if s == nil {
		if p.stacks[t.Space] == nil {
			p.stacks[t.Space] = map[string]*stack{}
		}
		s = &stack{frames: slices.Clone(p.frames), end: end.Reason}
		p.stacks[t.Space][string(p.key)] = s
	}
	s.count++
}

// write names each stack, outermost first. One that ended early begins with the reason.
func (p *profile) write(w io.Writer) {
	symbolizer, counts := symbol.New(nil), map[string]int{}
	for space, stacks := range p.stacks {
		for _, s := range stacks {
			var names []string
			for _, f := range s.frames {
				locations, _ := symbolizer.AppendProcess(nil, space, f.Addr())
				for _, l := range locations {
					if l.Function == "" {
						l.Function = fmt.Sprintf("%#x", f.PC)
					}
					names = append(names, separators.Replace(l.Function))
				}
			}
			if s.end != unwind.Complete {
				names = append(names, "["+s.end.String()+"]")
			}
			slices.Reverse(names)
			counts[strings.Join(names, ";")] += s.count
		}
	}
	for _, line := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintln(w, line, counts[line])
	}
}

var separators = strings.NewReplacer(";", ":", "\n", " ")

func run(w io.Writer, path string) error {
	store := module.NewStore(nil)
	defer func() { _ = store.Close() }()
	r, err := capture.Open(path, store, nil)
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()

	p := newProfile()
	for sample, err := range r.Samples() {
		if err != nil {
			return err
		}
		p.add(&sample.Thread)
	}
	p.write(w)
	return nil
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: profiler RECORDING")
	}
	if err := run(os.Stdout, os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

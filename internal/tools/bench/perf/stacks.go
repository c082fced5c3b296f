package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"example.com/unspool/capture"
	"example.com/unspool/module"
	"example.com/unspool/symbol"
	"example.com/unspool/unwind"
)

// A tally is how the stacks of one recording came out.
type tally struct {
	samples       int
	ends          map[unwind.Reason]int
	frames, named int // of user space
	perfComplete  int
	// Of the stacks that perf completed:
	longer    int // ours has its frames and more, which its frame pointers skipped
	stopped   int // ours has its first frames, and ends early
	different []string
}

// share returns the part of the stacks that is complete, leaving out those that
// end at a stack which the sample does not hold.
func (t *tally) share() float64 {
	return float64(t.ends[unwind.Complete]) / float64(t.samples-t.ends[unwind.OtherStack])
}

func (b bench) reportStacks() error {
	fmt.Println("| Program | Samples | Complete | On another stack | Frames named | perf: complete | ours: longer / stopped / different | Other ends |")
	fmt.Println("|---|---|---|---|---|---|---|---|")
	for _, w := range runtimes {
		t, err := b.tallyStacks(w, 5)
		if err != nil {
			return err
		}
		complete, other := t.share(), t.ends[unwind.OtherStack]
		delete(t.ends, unwind.Complete)
		delete(t.ends, unwind.OtherStack)
		fmt.Printf("| %s | %d | %.1f%% | %d | %.1f%% | %.1f%% | %d / %d / %d | %s |\n", w.name, t.samples, 100*complete, other,
			100*float64(t.named)/float64(t.frames), 100*float64(t.perfComplete)/float64(t.samples), t.longer, t.stopped, len(t.different),
			strings.TrimPrefix(fmt.Sprint(t.ends), "map"))
		for _, d := range t.different[:min(len(t.different), 3)] {
			fmt.Fprintln(os.Stderr, d)
		}
	}
	return nil
}

func (b bench) tallyStacks(w workload, seconds float64) (*tally, error) {
	path, err := b.record(w, seconds, "-F", "499", "--call-graph", "dwarf,65528")
	if err != nil {
		return nil, err
	}
	script, err := b.run(b.perf("script", "-i", path, "--no-inline", "--ns", "--max-stack", "4096", "-F", "tid,time,ip,sym")...)
	if err != nil {
		return nil, err
	}
	theirs := completeStacks(script)

	store := module.NewStore(nil)
	defer func() { _ = store.Close() }()
	r, err := capture.Open(path, store, nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	t := &tally{ends: map[unwind.Reason]int{}, perfComplete: len(theirs)}
	unwinder, symbolizer := unwind.New(nil), symbol.New(&symbol.Options{NoLines: true})
	for s, err := range r.Samples() {
		if err != nil {
			return nil, err
		}
		frames, end := unwinder.Append(nil, &s.Thread)
		frames = frames[len(s.Thread.Recorded):]
		t.samples++
		t.ends[end.Reason]++
		t.frames += len(frames)
		for _, f := range frames {
			if locations, _ := symbolizer.AppendProcess(nil, s.Thread.Space, f.Addr()); locations[0].Function != "" {
				t.named++
			}
		}
		if want, ok := theirs[sampleKey{s.TID, s.Time}]; ok {
			t.compare(s, frames, end, want)
		}
	}
	return t, nil
}

func (t *tally) compare(s *capture.Sample, ours []unwind.Frame, end unwind.End, perf []uint64) {
	shared := 0
	for _, f := range ours {
		// perf prints an address within the call, and in a file as an offset.
		m, _ := s.Thread.Space.Find(f.Addr())
		if shared < len(perf) && (perf[shared] == f.Addr() || perf[shared] == f.Addr()-m.Start+m.Offset) {
			shared++
		}
	}
	switch complete := end.Reason == unwind.Complete; {
	case complete && shared == len(perf) && shared == len(ours):
		// The two agree.
	case complete && shared == len(perf):
		t.longer++
	case !complete && shared == len(ours):
		t.stopped++
	default:
		t.different = append(t.different, fmt.Sprintf("thread %d at %.9f:\nperf %x\nours %#v", s.TID, s.Time.Seconds(), perf, ours))
	}
}

type sampleKey struct {
	tid  int
	time time.Duration
}

var rootFunction = regexp.MustCompile(` (_start|_dl_start_user|(__GI_)?_*clone3?|runtime\.goexit\S*)$`)

// completeStacks returns the user frames of those stacks of "perf script" that
// end in a function where threads start.
func completeStacks(script string) map[sampleKey][]uint64 {
	stacks := map[sampleKey][]uint64{}
	for block := range strings.SplitSeq(script, "\n\n") {
		lines := strings.Split(strings.TrimSpace(block), "\n")
		var key sampleKey
		var seconds time.Duration
		_, err := fmt.Sscanf(lines[0], "%d %d.%d:", &key.tid, &seconds, &key.time)
		if err != nil || !rootFunction.MatchString(lines[len(lines)-1]) {
			continue
		}
		key.time += seconds * time.Second
		for _, line := range lines[1:] {
			addr, err := strconv.ParseUint(strings.Fields(line)[0], 16, 64)
			inKernel := addr>>63 != 0
			if err == nil && !inKernel {
				stacks[key] = append(stacks[key], addr)
			}
		}
	}
	return stacks
}

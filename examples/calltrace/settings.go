package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"strings"
)

const maxCounters = 4

// counterNames are those that CALLTRACE_COUNTERS takes.
var counterNames = []string{
	"page-faults", "task-clock", "instructions", "cycles", "branches", "branch-misses", "cache-references", "cache-misses",
}

// counts has a figure for each counter of a trace. Its arithmetic wraps, so a start
// may be subtracted before the end is added.
type counts [maxCounters]uint64

func (c *counts) add(other counts) {
	for i := range c {
		c[i] += other[i]
	}
}

func (c *counts) subtract(other counts) {
	for i := range c {
		c[i] -= other[i]
	}
}

// settings say how a trace was recorded. The zero value is that of a plain one.
type settings struct {
	summary bool

	counters     []string
	lostCounters uint32 // a bit for each that some thread could not read

	patterns        []string // of CALLTRACE_EXCLUDE
	matchedPatterns uint64   // a bit for each that matched a function
	tooManyExcluded bool
}

func (s *settings) decode(body []byte) error {
	var block struct {
		Summary, CounterCount         uint32
		LostCounters, TooManyExcluded uint32
		MatchedPatterns               uint64
		Counters                      [maxCounters][24]byte
	}
	size, err := binary.Decode(body, le, &block)
	if err != nil || block.Summary > 1 || block.CounterCount > maxCounters {
		return errors.New("its settings are damaged or cut short")
	}
	isSeparator := func(r rune) bool { return r == ',' || r == ' ' }
	*s = settings{
		summary:         block.Summary == 1,
		lostCounters:    block.LostCounters,
		patterns:        strings.FieldsFunc(printable(cString(body[size:])), isSeparator),
		matchedPatterns: block.MatchedPatterns,
		tooManyExcluded: block.TooManyExcluded != 0,
	}
	for _, name := range block.Counters[:block.CounterCount] {
		s.counters = append(s.counters, printable(cString(name[:])))
	}
	return nil
}

func (s *settings) isLost(counter int) bool { return s.lostCounters>>counter&1 != 0 }

// wholeCounters yields those that were read throughout, each with its index in counts.
func (s *settings) wholeCounters() iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for i, name := range s.counters {
			if !s.isLost(i) && !yield(i, name) {
				return
			}
		}
	}
}

// notices says what was left out, and what was asked for in vain.
func (s *settings) notices() []string {
	var notices, matched []string
	for i, name := range s.counters {
		if s.isLost(i) {
			notices = append(notices, name+" could not be counted; the program said why on its standard error")
		}
	}
	for i, pattern := range s.patterns {
		if s.matchedPatterns>>i&1 != 0 {
			matched = append(matched, pattern)
		} else {
			notices = append(notices, fmt.Sprintf("%s in CALLTRACE_EXCLUDE matched no symbol; is the name mangled, or the program stripped?", pattern))
		}
	}
	if len(matched) > 0 {
		notices = append(notices, "these functions were left out, and count as part of their callers: "+strings.Join(matched, ", "))
	}
	if s.tooManyExcluded {
		notices = append(notices, "CALLTRACE_EXCLUDE matched more functions than the limit of 524288, and the rest were recorded")
	}
	return notices
}

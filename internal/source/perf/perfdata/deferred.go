package perfdata

import (
	"cmp"
	"maps"
	"slices"
)

// The kernel walks a deferred callchain when its thread returns to user space, which
// for a thread that sleeps may be hours after the sample. The queue cannot hold all
// other records back for so long. So the sample is set aside, and is yielded at the
// time of its callchain, as perf does with every such sample.

// maxAsideSize limits the memory of the samples that are set aside.
const maxAsideSize = 256 << 20

// sleepers holds the samples that have left the queue without their callchain.
type sleepers struct {
	byCookie map[uint64][]*Sample
	cookieOf map[int]uint64 // by thread, which has one at a time
	size     int            // about the memory of the samples
	woken    []*Sample      // those that wait no longer, to be yielded next
}

// add sets aside a sample that has a cookie, and reports whether there was room.
func (z *sleepers) add(s *Sample) bool {
	if z.size > maxAsideSize {
		return false
	}
	if z.byCookie == nil {
		z.byCookie = map[uint64][]*Sample{}
		z.cookieOf = map[int]uint64{}
	}
	cookie, _ := s.cookie()
	if z.cookieOf[s.TID] != cookie {
		// The thread has been back in user space, so its earlier callchain was lost.
		z.giveUpOn(s.TID)
	}
	z.cookieOf[s.TID] = cookie
	z.byCookie[cookie] = append(z.byCookie[cookie], s)
	z.size += s.memorySize()
	return true
}

// wake ends the wait of the samples with a cookie, and returns them.
func (z *sleepers) wake(cookie uint64) []*Sample {
	samples := z.byCookie[cookie]
	delete(z.byCookie, cookie)
	for _, s := range samples {
		z.size -= s.memorySize()
		delete(z.cookieOf, s.TID)
	}
	z.woken = append(z.woken, samples...)
	return samples
}

// complete gives a callchain to the samples that wait for it.
func (z *sleepers) complete(d *deferredCallchain) {
	for _, s := range z.wake(d.cookie) {
		s.spliceDeferred(d)
	}
}

// giveUpOn ends the wait of a thread's samples.
func (z *sleepers) giveUpOn(tid int) {
	if cookie, ok := z.cookieOf[tid]; ok {
		z.wake(cookie)
	}
}

// giveUp ends the wait of all samples.
func (z *sleepers) giveUp() {
	for _, cookie := range slices.Sorted(maps.Keys(z.byCookie)) {
		z.wake(cookie)
	}
	slices.SortStableFunc(z.woken, func(a, b *Sample) int { return cmp.Compare(a.Time, b.Time) })
}

// takeWoken removes the first of z.woken.
func (z *sleepers) takeWoken() *Sample {
	s := z.woken[0]
	z.woken[0] = nil // or the slice would keep it from the garbage collector
	z.woken = z.woken[1:]
	return s
}

package sampler

import (
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"example.com/unspool/internal/source/perf/perfdata"
	"example.com/unspool/unwind"
)

const (
	// drainInterval is the longest that a record stays in a ring that is not filling.
	drainInterval = 200 * time.Millisecond
	// maxBacklog bounds the bytes of the stacks that wait for a slow caller. Past it,
	// samples are dropped and counted. Other records are kept, as later stacks need them.
	maxBacklog = 64 << 20
	// maxBatches bounds the batches that wait. Past it the rings fill, and the kernel counts.
	maxBatches = 1 << 14
)

// A drainer empties the rings on a goroutine of its own. An ordinary user's ring
// holds eight samples, which would not outlast the first unwinding in a large file.
// It is the perf.Records of a sampler.
type drainer struct {
	event  *perfdata.Event
	rings  []*ring
	events map[int]bool // the descriptors of the sampling events
	// onMapping, if set, is told when a process has mapped code.
	onMapping func(pid int)

	// counterOf is needed only if a thread may have two counters on one CPU, one
	// inherited and one of its own. It holds the one whose samples are taken.
	counterOf map[threadOnCPU]uint64

	restater restater

	waiting []waitingRecord // drained, but not yet known to be in order
	batches chan []waitingRecord
	samples sync.Pool // of *perfdata.Sample, for their storage
	backlog atomic.Int64

	lostInKernel, lostHere atomic.Uint64
	lostByClosedEvents     uint64 // the same losses as lostInKernel, counted in another way

	failure error // why the records ended early; set before batches is closed

	// These belong to the caller of Next.
	batch       []waitingRecord
	yielded     *perfdata.Sample
	interpreted []unwind.InterpretedFrame // those of yielded
}

// A waitingRecord is one on its way from a ring to the replay.
type waitingRecord struct {
	perfdata.Decoded
	// A stopper sets these for a sample, when its thread has stopped.
	isComplete  bool
	interpreted []unwind.InterpretedFrame
}

func newDrainer() *drainer {
	return &drainer{events: map[int]bool{}, batches: make(chan []waitingRecord, maxBatches)}
}

type threadOnCPU struct{ tid, cpu int }

// run drains the rings until ctx ends or process pid does.
func (d *drainer) run(ctx context.Context, pid int) {
	end := watchForEnd(ctx, pid)
	defer end.close()

	fds := []int{end.pidfd, end.cancelled}
	for _, r := range d.rings {
		fds = append(fds, r.fd)
	}
	waiter, err := newWaiter(fds)
	if err != nil {
		d.failure = err
		d.finish()
		return
	}
	defer waiter.close()

	isReady := func() bool { return slices.ContainsFunc(d.rings, (*ring).isFilling) || end.hasCome() }
	var lastSent uint64
	for !end.hasCome() {
		waiter.wait(drainInterval, isReady)
		now := monotonicNow()
		d.collect()
		// A small ring fills often, and each batch wakes two more goroutines.
		if now-lastSent >= uint64(drainInterval) || d.isUrgent() {
			d.send(d.drain(now))
			lastSent = now
		}
	}
	d.disable()
	d.finish()
}

// isUrgent reports whether much is waiting, or a mapping whose file may soon be gone.
func (d *drainer) isUrgent() bool {
	const manyRecords = 128
	return len(d.waiting) >= manyRecords || slices.ContainsFunc(d.waiting, func(r waitingRecord) bool {
		_, isMapping := r.Record.(*perfdata.Mmap)
		return isMapping
	})
}

func (d *drainer) disable() {
	for fd := range d.events {
		_ = unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_DISABLE, 0) // It fails only for no event.
	}
}

// finish sends all that is left, and ends the records.
func (d *drainer) finish() {
	last := d.drain(math.MaxUint64)
	d.closeEvents(slices.Collect(maps.Keys(d.events)))
	d.lostInKernel.Store(max(d.lostInKernel.Load(), d.lostByClosedEvents))
	d.send(last)
	close(d.batches)
}

func (d *drainer) send(batch []waitingRecord) {
	if len(batch) > 0 {
		d.batches <- batch
	}
}

// drain empties the rings, and returns in order the records from before now, which
// was read first. A record that one of those depends on, such as that of the mapping
// which a sample hit, had been written by then, if on another CPU. A later record's
// may have been missed, so it waits for the next call.
func (d *drainer) drain(now uint64) []waitingRecord {
	d.collect()
	slices.SortStableFunc(d.waiting, func(a, b waitingRecord) int { return cmp.Compare(a.Time, b.Time) })
	due, _ := slices.BinarySearchFunc(d.waiting, now, func(a waitingRecord, t uint64) int { return cmp.Compare(a.Time, t) })
	batch := slices.Clone(d.waiting[:due])
	d.waiting = slices.Delete(d.waiting, 0, due)
	return batch
}

// collect moves the records from the rings to d.waiting.
func (d *drainer) collect() {
	for _, r := range d.rings {
		r.drain(func(record []byte) { d.add(d.event.Decode(record, d.newSample), r.cpu) })
	}
}

func (d *drainer) newSample() *perfdata.Sample {
	if s, ok := d.samples.Get().(*perfdata.Sample); ok {
		return s
	}
	return new(perfdata.Sample)
}

func (d *drainer) add(decoded perfdata.Decoded, cpu int) {
	switch r := decoded.Record.(type) {
	case nil:
		return
	case *perfdata.Lost:
		d.lostInKernel.Add(r.Records + r.Samples)
		d.restater.lastLoss = monotonicNow()
		return
	case *perfdata.Mmap:
		if d.onMapping != nil {
			d.onMapping(r.PID)
		}
	case *perfdata.Exit:
		delete(d.restater.restatedAt, r.TID)
		if d.counterOf != nil {
			for _, ring := range d.rings {
				delete(d.counterOf, threadOnCPU{r.TID, ring.cpu})
			}
		}
	case *perfdata.Sample:
		if !d.admit(r, decoded.ID, cpu) {
			d.samples.Put(r)
			return
		}
		d.waiting = append(d.waiting, d.restater.recordsAfter(r)...)
	}
	d.waiting = append(d.waiting, waitingRecord{Decoded: decoded})
}

// admit reports whether a sample is to be kept, and if so adds it to the backlog.
func (d *drainer) admit(s *perfdata.Sample, counter uint64, cpu int) bool {
	if d.counterOf != nil {
		key := threadOnCPU{s.TID, cpu}
		d.counterOf[key] = cmp.Or(d.counterOf[key], counter)
		if d.counterOf[key] != counter {
			return false
		}
	}
	if d.backlog.Load() > maxBacklog {
		d.lostHere.Add(1)
		return false
	}
	d.backlog.Add(sizeOf(s))
	return true
}

func sizeOf(s *perfdata.Sample) int64 {
	const withoutStack = 1 << 10
	return int64(withoutStack + cap(s.Stack))
}

// closeEvents first asks each event what it has lost. The kernel tells of a loss only
// in front of the next record, so it has not told of one at the very end.
func (d *drainer) closeEvents(fds []int) {
	for _, fd := range fds {
		var counts [16]byte // the event's count and then, with PERF_FORMAT_LOST, its losses
		if n, _ := unix.Read(fd, counts[:]); n == len(counts) {
			d.lostByClosedEvents += binary.LittleEndian.Uint64(counts[8:])
		}
		_ = unix.Close(fd) // Nothing was written to it.
		delete(d.events, fd)
	}
}

func (d *drainer) lost() uint64 { return d.lostInKernel.Load() + d.lostHere.Load() }

// Next waits for the next record.
func (d *drainer) Next() (perfdata.Record, error) {
	if d.yielded != nil {
		d.backlog.Add(-sizeOf(d.yielded))
		d.samples.Put(d.yielded)
		d.yielded = nil
	}
	if len(d.batch) == 0 {
		d.batch = <-d.batches
	}
	if len(d.batch) == 0 {
		return nil, cmp.Or(d.failure, io.EOF)
	}
	record := d.batch[0].Record
	d.interpreted = d.batch[0].interpreted
	d.batch = d.batch[1:]
	d.yielded, _ = record.(*perfdata.Sample)
	return record, nil
}

func (*drainer) Consumed() int64 { return 0 }

// Close does nothing, as the sampler owns the goroutine and the descriptors.
func (*drainer) Close() {}

func monotonicNow() uint64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // That clock always exists.
	return uint64(now.Nano())
}

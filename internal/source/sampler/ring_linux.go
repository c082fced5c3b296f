package sampler

import (
	"errors"
	"fmt"
	"math/bits"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"example.com/unspool/internal/source/perf/perfdata"
)

const (
	// ringTime is how long a ring buffer should last while nobody empties it. Waking costs
	// more than a sample does, so it should also take long to fill to its watermark.
	ringTime = time.Second
	// usualRingSize is what any user may lock for each CPU (kernel.perf_event_mlock_kb).
	usualRingSize = 512 << 10
	// minRingSize holds the largest record.
	minRingSize = 128 << 10
	maxRingSize = 8 << 20
	// maxAllRings keeps a machine with many CPUs from locking gigabytes.
	maxAllRings = 128 << 20
)

// A ring is the buffer into which the kernel writes the records of one CPU.
//
// It belongs to an event of our own thread that counts nothing, and the sampling
// events are redirected to it. If one of those owned it, poll would report a hang-up
// for ever once that event's thread had exited.
type ring struct {
	cpu     int
	fd      int
	mapped  []byte
	control *unix.PerfEventMmapPage
	data    []byte // its size is a power of two
	joined  []byte // holds a record that wraps around the end of data
}

// openRings opens a ring for each CPU, as large as a needs and this user may lock.
func openRings(a *attr) ([]*ring, error) {
	cpus, err := onlineCPUs()
	if err != nil {
		return nil, err
	}
	for size := ringSize(a, len(cpus)); ; size /= 2 {
		rings, err := openRingsOfSize(cpus, size)
		if !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.ENOMEM) {
			return rings, err
		}
		if size <= minRingSize {
			return nil, fmt.Errorf("no memory may be locked for the samples, perhaps as another profiler has it: "+
				"raise 'ulimit -l' or kernel.perf_event_mlock_kb: %w", err)
		}
	}
}

func ringSize(a *attr, cpus int) int {
	samples := int(uint64(ringTime) / a.Sample)
	size := max(min(samples*int(a.Sample_stack_user), maxRingSize, maxAllRings/cpus), usualRingSize)
	return 1 << bits.Len(uint(size-1))
}

func openRingsOfSize(cpus []int, size int) (rings []*ring, err error) {
	for _, cpu := range cpus {
		r, err := openRing(cpu, size)
		if err != nil {
			closeRings(rings)
			return nil, err
		}
		rings = append(rings, r)
	}
	return rings, nil
}

func openRing(cpu, size int) (*ring, error) {
	owner := newAttr(unix.PERF_COUNT_SW_DUMMY)
	owner.Bits |= unix.PerfBitDisabled | unix.PerfBitExcludeKernel | unix.PerfBitWatermark
	owner.Wakeup = uint32(watermark(size))
	fd, err := owner.open(callingThread, cpu)
	if err != nil {
		return nil, fmt.Errorf("perf_event_open on CPU %d: %w", cpu, err)
	}
	pageSize := os.Getpagesize()
	mapped, err := unix.Mmap(fd, 0, pageSize+size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		_ = unix.Close(fd)
		return nil, fmt.Errorf("mapping a ring buffer: %w", err)
	}
	control := (*unix.PerfEventMmapPage)(unsafe.Pointer(&mapped[0]))
	return &ring{cpu: cpu, fd: fd, mapped: mapped, control: control, data: mapped[pageSize:]}, nil
}

func closeRings(rings []*ring) {
	for _, r := range rings {
		// Neither fails for what openRing returned.
		_ = unix.Munmap(r.mapped)
		_ = unix.Close(r.fd)
	}
}

// watermark is how full a ring is when it wakes us. The rest is room for the time that takes.
func watermark(size int) uint64 { return uint64(size / 4) }

func (r *ring) isFilling() bool {
	return atomic.LoadUint64(&r.control.Data_head)-r.control.Data_tail >= watermark(len(r.data))
}

// drain calls use with each record that the ring holds, which is valid until it returns.
func (r *ring) drain(use func(record []byte)) {
	// The atomic operations are the barriers that perf_event_open(2) asks for.
	head := atomic.LoadUint64(&r.control.Data_head)
	for tail := r.control.Data_tail; tail < head; {
		// Records are aligned to 8 bytes, so a header never wraps.
		record := r.data[tail%uint64(len(r.data)):]
		size := perfdata.RecordSize(record)
		if size > len(record) {
			r.joined = append(r.joined[:0], record...)
			r.joined = append(r.joined, r.data[:size-len(record)]...)
			record = r.joined
		}
		use(record[:size])
		tail += uint64(size)
		atomic.StoreUint64(&r.control.Data_tail, tail)
	}
}

// onlineCPUs lists all CPUs, also those on which this process may not run.
func onlineCPUs() ([]int, error) {
	list, err := os.ReadFile("/sys/devices/system/cpu/online")
	if err != nil {
		return nil, err
	}
	return parseCPUList(strings.TrimSpace(string(list)))
}

// parseCPUList parses a list such as "0-3,8".
func parseCPUList(list string) (cpus []int, err error) {
	for span := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		if err := errors.Join(firstErr, lastErr); err != nil {
			return nil, fmt.Errorf("the list of CPUs: %w", err)
		}
		for cpu := first; cpu <= last; cpu++ {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

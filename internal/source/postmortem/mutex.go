package postmortem

import (
	"slices"

	"example.com/unspool/cause"
	"example.com/unspool/machine"
	"example.com/unspool/module"
)

// A thread that waits for a mutex is in futex(2), and its registers still hold the
// arguments. Many things wait that way, so the memory there must be a locked
// pthread_mutex_t in every field. That takes no symbols and no unwinding.

// From include/uapi/linux/futex.h.
const (
	futexWait       = 0
	futexLockPI     = 6
	futexWaitBitset = 9
	futexLockPI2    = 13
	futexFlags      = 128 | 256 // FUTEX_PRIVATE_FLAG and FUTEX_CLOCK_REALTIME

	futexWaiters = 0x80000000
	futexTIDMask = 0x3fffffff
)

// maxTID is the kernel's PID_MAX_LIMIT.
const maxTID = 1 << 22

// A systemCallABI says how to know a thread that is in futex.
type systemCallABI struct {
	number  string
	inFutex []int64   // the values that the register may have then
	args    [4]string // the address, the operation, the value and the timeout
}

// The second number is that of restart_syscall, by which a wait with a timeout goes on
// after a stop. On x86-64 the result takes the number's place, and a call that a stop
// has interrupted gives ERESTARTSYS, ERESTARTNOINTR or ERESTART_RESTARTBLOCK.
var systemCallABIs = map[machine.Arch]systemCallABI{
	machine.AMD64:   {"rax", []int64{202, 219, -512, -513, -516}, [4]string{"rdi", "rsi", "rdx", "r10"}},
	machine.ARM64:   {"x8", []int64{98, 128}, [4]string{"x0", "x1", "x2", "x3"}},
	machine.RISCV64: {"x17", []int64{98, 128}, [4]string{"x10", "x11", "x12", "x13"}},
}

// A futexCall is the arguments of one.
type futexCall struct {
	addr      uint64
	op, value uint32
	timed     bool
}

func futexCallOf(regs *machine.Regs) (call futexCall, ok bool) {
	abi := systemCallABIs[regs.Arch()]
	if number, known := register(regs, abi.number); !known || !slices.Contains(abi.inFutex, int64(number)) {
		return call, false
	}
	var args [4]uint64
	for i, name := range abi.args {
		args[i], ok = register(regs, name)
		if !ok {
			return call, false
		}
	}
	return futexCall{addr: args[0], op: uint32(args[1]) &^ futexFlags, value: uint32(args[2]), timed: args[3] != 0}, true
}

// A waiter is a thread that seems to wait for a mutex.
type waiter struct {
	tid   int
	pc    uint64
	timed bool
	cause.Wait
}

// Waits finds which threads of one process wait for which. The zero value is ready to use.
type Waits struct {
	threads map[int]bool
	waiters []waiter
}

// Add notes a thread. It reads a few bytes at most, so it may be called while the process is stopped.
func (w *Waits) Add(tid int, regs *machine.Regs, mem machine.Memory) {
	if w.threads == nil {
		w.threads = map[int]bool{}
	}
	w.threads[tid] = true
	call, ok := futexCallOf(regs)
	if !ok {
		return
	}
	wait, ok := glibcMutex(call, mem)
	if !ok {
		wait, ok = muslMutex(call, mem)
	}
	if ok {
		w.waiters = append(w.waiters, waiter{tid: tid, pc: regs.PC(), timed: call.timed, Wait: wait})
	}
}

// glibcMutex reads struct __pthread_mutex_s, which is the same on all three architectures.
func glibcMutex(call futexCall, mem machine.Memory) (wait cause.Wait, ok bool) {
	const (
		typeMask, recursive = 3, 1
		robust, inherits    = 16, 32
		knownKinds          = typeMask | robust | inherits | 128 | 256 | 512 // with shared, and two for elision
		contended           = 2
	)
	var m [40]byte
	if n, _ := mem.ReadMemory(m[:], call.addr); n < len(m) || call.addr%wordSize != 0 {
		return wait, false
	}
	lock, count, owner, users, kind := le.Uint32(m[0:]), le.Uint32(m[4:]), le.Uint32(m[8:]), le.Uint32(m[12:]), le.Uint32(m[16:])
	isListed := le.Uint64(m[24:])|le.Uint64(m[32:]) != 0 // only a robust mutex is
	if kind&^knownKinds != 0 || owner == 0 || owner >= maxTID || users == 0 || users >= maxTID {
		return wait, false
	}
	sleeps := call.op == futexWait || (call.op == futexWaitBitset && call.timed)
	switch {
	case kind&inherits != 0:
		ok = (call.op == futexLockPI || call.op == futexLockPI2) && lock&futexTIDMask == owner
	case kind&robust != 0:
		ok = sleeps && call.value == lock && lock == owner|futexWaiters
	default:
		// An unlock wakes one waiter, and another thread may take the mutex before that one runs.
		isLocked := lock == 1 || lock == contended
		ok = sleeps && call.value == contended && isLocked && !isListed && (count != 0) == (kind&typeMask == recursive)
	}
	return cause.Wait{Mutex: call.addr, Owner: int(owner)}, ok
}

// muslMutex reads musl's pthread_mutex_t, which starts with its type, the futex and the
// number of waiters. One of the default type does not record its owner.
func muslMutex(call futexCall, mem machine.Memory) (wait cause.Wait, ok bool) {
	const typeMask, shared, ebusy = 15, 128, 16
	var m [12]byte
	wait.Mutex = call.addr - 4
	if call.op != futexWait || call.value&futexWaiters == 0 || wait.Mutex%wordSize != 0 {
		return wait, false
	}
	if n, _ := mem.ReadMemory(m[:], wait.Mutex); n < len(m) {
		return wait, false
	}
	kind, lock, waiters := le.Uint32(m[0:]), le.Uint32(m[4:]), le.Uint32(m[8:])
	if kind&^(typeMask|shared) != 0 || lock != call.value || waiters == 0 || waiters >= maxTID {
		return wait, false
	}
	if kind&typeMask == 0 {
		return wait, lock == ebusy|futexWaiters
	}
	wait.Owner = int(lock & futexTIDMask)
	return wait, wait.Owner != 0 && wait.Owner < maxTID
}

// Any reports whether a thread seems to wait.
func (w *Waits) Any() bool { return len(w.waiters) > 0 }

// Resolve returns the wait of each thread that has one, once all have been added. A mutex
// has its owner's ID as the process knows it. If the threads were added by the IDs of
// another PID namespace, outerIDs must lead from the former to the latter.
func (w *Waits) Resolve(space *module.Space, outerIDs map[int]int) map[int]*cause.Wait {
	waits := map[int]*cause.Wait{}
	blockedBy := map[int]int{}
	for _, waiter := range w.waiters {
		wait := waiter.Wait
		present := w.threads[wait.Owner]
		if outerIDs != nil {
			var outer int
			if outer, present = outerIDs[wait.Owner]; present {
				wait.Owner = outer
			}
		}
		wait.OwnerGone = wait.Owner != 0 && !present
		// Without a thread's ID in it, some other lock could look like a mutex.
		if !present && !isInThreadLibrary(space, waiter.pc) {
			continue
		}
		waits[waiter.tid] = &wait
		if present && !waiter.timed {
			blockedBy[waiter.tid] = wait.Owner
		}
	}
	for _, tid := range inCycles(blockedBy) {
		waits[tid].Deadlock = true
	}
	return waits
}

func isInThreadLibrary(space *module.Space, pc uint64) bool {
	m, _ := space.Find(pc)
	_, _, found := findSymbol(m, "pthread_mutex_lock")
	return found
}

// inCycles returns the keys from which next leads back to themselves, in linear time.
func inCycles(next map[int]int) (members []int) {
	visited := map[int]bool{}
	for start := range next {
		var path []int
		at := start
		for {
			following, goesOn := next[at]
			if visited[at] || !goesOn {
				break
			}
			visited[at] = true
			path = append(path, at)
			at = following
		}
		// The walk has ended on itself, or else at a dead end or an earlier walk.
		if i := slices.Index(path, at); i >= 0 {
			members = append(members, path[i:]...)
		}
	}
	return members
}

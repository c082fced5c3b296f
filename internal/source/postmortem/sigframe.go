package postmortem

import (
	"slices"

	"example.com/unspool/cause"
	"example.com/unspool/internal/source"
	"example.com/unspool/machine"
)

// A signalFrame describes the kernel's struct rt_sigframe, from arch/*/kernel/signal.c
// and asm/sigcontext.h. The offsets are from the stack pointer of the trampoline.
type signalFrame struct {
	size    int // up to the last field that is read
	info    int // siginfo_t
	address int // where the last fault was; 0 if it is not saved
	sp, pc  int
	regs    int      // the first of names
	names   []string // some of the saved registers, in order

	// alwaysHasInfo is false where the siginfo_t is written only for a handler with
	// SA_SIGINFO. For any other it is whatever was on the stack.
	alwaysHasInfo bool
	systemCall    string // the instruction
}

const siginfoSize = 128

var (
	amd64Frame = signalFrame{
		size: 304 + siginfoSize, info: 304, address: 216, sp: 160, pc: 168, regs: 40,
		names:      []string{"r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "rdi", "rsi", "rbp", "rbx", "rdx", "rax", "rcx"},
		systemCall: "\x0f\x05",
	}
	arm64Frame = signalFrame{
		size: 576, info: 0, address: 304, sp: 560, pc: 568, regs: 312,
		names:      []string{"x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15"},
		systemCall: "\x01\x00\x00\xd4",
	}
	riscv64Frame = signalFrame{
		size: 560, info: 0, sp: 320, pc: 304, regs: 312,
		names:         []string{"x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15"},
		alwaysHasInfo: true,
		systemCall:    "\x73\x00\x00\x00",
	}
)

func signalFrameOf(arch machine.Arch) *signalFrame {
	switch arch {
	case machine.AMD64:
		return &amd64Frame
	case machine.ARM64:
		return &arm64Frame
	case machine.RISCV64:
		return &riscv64Frame
	}
	return nil
}

// holds reports whether frame has saved those registers.
func (l *signalFrame) holds(frame []byte, regs *machine.Regs) bool {
	if len(frame) < l.size || le.Uint64(frame[l.pc:]) != regs.PC() {
		return false
	}
	for i, name := range l.names {
		if v, known := register(regs, name); !known || v != le.Uint64(frame[l.regs+wordSize*i:]) {
			return false
		}
	}
	return true
}

func register(regs *machine.Regs, name string) (v uint64, known bool) {
	reg, ok := regs.Arch().Reg(name)
	if !ok {
		return 0, false
	}
	return regs.Get(reg)
}

// faultInSignalFrame returns the fault for which the kernel made the signal frame at
// addr. It returns nil for a signal that is no crash, and for one that is unknown. The
// result is valid until the next call.
func (e *Examiner) faultInSignalFrame(addr uint64) *cause.Fault {
	arch := e.sample.Thread.Regs.Arch()
	layout := signalFrameOf(arch)
	if layout == nil {
		return nil
	}
	var buf [600]byte
	frame := buf[:copy(buf[:], e.mem.read(addr, layout.size))]
	if len(frame) < layout.size {
		return nil
	}
	info := frame[layout.info:][:siginfoSize]
	if fault, ok := source.ReadSiginfo(info); ok && source.DumpsCore(fault.Signal) && layout.bearsOut(frame, &fault) {
		e.inFrame = fault
		return &e.inFrame
	}
	switch arch {
	case machine.AMD64:
		return e.faultOfAMD64Trap(frame)
	case machine.ARM64:
		return e.faultOfARM64Access(frame)
	}
	return nil
}

// bearsOut reports whether the kernel wrote the siginfo_t that gave fault.
func (l *signalFrame) bearsOut(frame []byte, fault *cause.Fault) bool {
	if l.alwaysHasInfo {
		return true
	}
	if fault.HasAddress {
		// arm64 may keep a pointer's tag in one of the two.
		const tagBits = 0xff << 56
		sameAsLast := (fault.Address^le.Uint64(frame[l.address:]))&^tagBits == 0
		isAccess := fault.Signal == source.SIGSEGV || fault.Signal == source.SIGBUS
		if isAccess && fault.Code != "BUS_ADRALN" {
			return sameAsLast
		}
		if fault.Address == le.Uint64(frame[l.pc:]) {
			return true
		}
	}
	// The kernel clears all that follows its own struct kernel_siginfo.
	const kernelSiginfoSize = 48
	rest := frame[l.info+kernelSiginfoSize : l.info+siginfoSize]
	isCleared := !slices.ContainsFunc(rest, func(b byte) bool { return b != 0 })
	return isCleared && fault.Sender >= 0 && fault.Sender < maxTID
}

// faultOfAMD64Trap is for a handler without SA_SIGINFO. The frame has the number and
// the address of the thread's last trap, but has them for any later signal too.
func (e *Examiner) faultOfAMD64Trap(frame []byte) *cause.Fault {
	const eflags, errorCode, trapNumber = 176, 192, 200 // offsets
	const divideError, invalidOpcode, generalProtection, pageFault = 0, 6, 13, 14
	const resumeFlag, writeAccess = 1 << 16, 1 << 1
	const fpeIntdiv, illIllopn, siKernel = 1, 2, 0x80

	// The processor sets this flag for an instruction that faulted, and not for one
	// that a system call or a timer came before.
	if le.Uint64(frame[eflags:])&resumeFlag == 0 {
		return nil
	}
	pc := le.Uint64(frame[amd64Frame.pc:])
	switch le.Uint64(frame[trapNumber:]) {
	case pageFault:
		isWrite := le.Uint64(frame[errorCode:])&writeAccess != 0
		return e.faultOfAccess(le.Uint64(frame[amd64Frame.address:]), pc, isWrite)
	case generalProtection:
		return source.NewFault(source.SIGSEGV, siKernel, 0)
	case invalidOpcode:
		return source.NewFault(source.SIGILL, illIllopn, pc)
	case divideError:
		// Zero is also the number of a thread that has had no trap.
		if isAMD64Division(e.mem.read(pc, maxAMD64Instruction)) {
			return source.NewFault(source.SIGFPE, fpeIntdiv, pc)
		}
	}
	return nil
}

// faultOfARM64Access is for a handler without SA_SIGINFO. The frame has the address of
// the thread's last fault, which is this signal's if the instruction touches it.
func (e *Examiner) faultOfARM64Access(frame []byte) *cause.Fault {
	addr, pc := le.Uint64(frame[arm64Frame.address:]), le.Uint64(frame[arm64Frame.pc:])
	if addr == pc {
		return e.faultOfAccess(addr, pc, false)
	}
	code := e.mem.read(pc, 4)
	if len(code) < 4 {
		return nil
	}
	insn := le.Uint32(code)
	// Number 31 is SP as a base, and SP is saved just after x30.
	saved := func(shift int) uint64 { return le.Uint64(frame[arm64Frame.regs+wordSize*int(insn>>shift&31):]) }
	isLoadOrStore := insn&0x0a000000 == 0x08000000
	isRelativeToPC := insn&0x3b000000 == 0x18000000
	if !isLoadOrStore || isRelativeToPC {
		return nil
	}
	target := saved(5)
	if hasIndex := insn&0x3b200c00 == 0x38200800; hasIndex { // ldr x0, [x1, x2, lsl #3]
		index := saved(16)
		if isWord := insn>>13&1 == 0; isWord {
			index = uint64(int32(index))
		}
		target += index << (insn >> 12 & 1 * (insn >> 30))
	}
	const minOffset, maxOffset = 1 << 10, 64 << 10 // what an immediate can add
	if addr-(target-minOffset) > minOffset+maxOffset {
		return nil
	}
	isWrite := insn>>22&1 == 0
	return e.faultOfAccess(addr, pc, isWrite)
}

// faultOfAccess returns the fault that the kernel gives for an access that failed. The
// signal and the code depend on what is mapped there.
func (e *Examiner) faultOfAccess(addr, pc uint64, isWrite bool) *cause.Fault {
	const segvMaperr, segvAccerr, busAdrerr = 1, 2, 2
	layout := e.mem.layout()
	if layout == nil {
		fault := &cause.Fault{Signal: source.SIGSEGV, Address: addr, HasAddress: true}
		if e.sample.Signal == source.SIGBUS {
			fault.Signal = source.SIGBUS
		}
		return fault
	}
	area, mapped := layout.Find(addr)
	forbidden := !area.Read || (isWrite && !area.Write) || (addr == pc && !area.Execute)
	switch {
	case !mapped:
		return source.NewFault(source.SIGSEGV, segvMaperr, addr)
	case forbidden:
		return source.NewFault(source.SIGSEGV, segvAccerr, addr)
	case e.sample.Signal == source.SIGBUS:
		return source.NewFault(source.SIGBUS, busAdrerr, addr)
	}
	// The access is allowed now, so the address may be that of a fault long mended.
	return nil
}

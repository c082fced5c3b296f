package postmortem

import (
	"slices"
	"strings"

	"example.com/unspool/internal/lang/demangle"
	"example.com/unspool/unwind"
)

// The Itanium C++ ABI puts a header before each thrown object. These are offsets from
// its last member, the _Unwind_Exception, and are the same in libstdc++ and libc++abi
// (unwind-cxx.h and cxa_exception.h).
const (
	exceptionType = -80
	handlerCount  = -40
	thrownObject  = 32
)

// A cxxRuntime is what differs between the two.
type cxxRuntime struct {
	references int // the offset of the count of references to the object
	primary    int // in a header from rethrow_exception, that of the pointer to the object
	header     int // that of the start of __cxa_exception
}

// cxxRuntimes is by exception_class, whose last byte is 1 in a header from rethrow_exception.
var cxxRuntimes = map[uint64]cxxRuntime{
	0x474e5543432b2b00: {references: -96, primary: -80, header: -80}, // "GNUCC++\0"
	0x434c4e47432b2b00: {references: -88, primary: -88, header: -96}, // "CLNGC++\0"
}

// terminators are the functions by which an exception ends a program. A stripped
// runtime names only some of them.
var terminators = []string{
	"_ZSt9terminatev", "_ZN10__cxxabiv111__terminateEPFvvE", "_ZSt11__terminatePFvvE",
	"__cxa_call_terminate", "__gxx_personality_v0", "__cxa_throw", "__cxa_rethrow",
}

// An exception is one that a handler or std::terminate has taken hold of.
type exception struct{ header, object uint64 }

func offset(addr uint64, by int) uint64 { return addr + uint64(by) }

// uncaughtException describes the exception for which the thread called std::terminate, or returns "".
func (e *Examiner) uncaughtException() string {
	first := slices.IndexFunc(e.innerFrames(), func(f unwind.Frame) bool {
		return slices.Contains(terminators, functionAt(e.sample.Thread.Space, f.Addr()))
	})
	if first < 0 {
		return ""
	}
	x, ok := e.exceptionInRuntime(first)
	if !ok {
		x, ok = e.exceptionOnStack(first)
	}
	if !ok {
		return ""
	}
	typeInfo := e.mem.pointer(offset(x.object-thrownObject, exceptionType))
	mangled := e.typeName(typeInfo)
	if mangled == "" {
		return ""
	}
	name, ok := strings.CutPrefix(demangle.Demangle("_ZTS"+mangled, demangle.Full), "typeinfo name for ")
	if !ok {
		name = mangled
	}
	message := "uncaught exception of type " + name
	if what := e.what(x.object, typeInfo, mangled); what != "" {
		message += ": " + what
	}
	return message
}

// exceptionInRuntime looks in the registers of the function that threw. It needs the
// exception after the search for a handler, so it keeps it in one that calls preserve.
func (e *Examiner) exceptionInRuntime(first int) (exception, bool) {
	t := &e.sample.Thread
	var cursor unwind.Cursor
	cursor.Reset(unwind.New(nil), t)
	for i := 0; i < maxAbortDepth && cursor.Next(); i++ {
		if i < first {
			continue
		}
		if name := functionAt(t.Space, cursor.Frame().Addr()); name != "__cxa_throw" && name != "__cxa_rethrow" {
			continue
		}
		regs := cursor.Regs()
		var found []exception
		for _, v := range regs.All() {
			if x, ok := e.exceptionNear(v); ok && !slices.Contains(found, x) {
				found = append(found, x)
			}
		}
		// A second one is the caller's, which threw while it handled another.
		if len(found) == 1 {
			return found[0], true
		}
		break
	}
	return exception{}, false
}

// exceptionOnStack is for the other ways to std::terminate, which keep no hold on the
// exception. Throwing has left its address all over the stack, but so have earlier
// ones. The right one is that to which the thread's __cxa_eh_globals points.
func (e *Examiner) exceptionOnStack(first int) (exception, bool) {
	const below, above = 16 << 10, 1 << 10
	sp, outermost := e.frames[first].SP, e.frames[len(e.frames)-1].SP
	var found []exception
	tried := map[uint64]bool{}
	for addr := sp - min(sp, below); addr < sp+above; addr += wordSize {
		var word [wordSize]byte
		if len(e.mem.readCaptured(word[:], addr)) < wordSize {
			continue
		}
		v := le.Uint64(word[:])
		if x, ok := e.exceptionNear(v); ok && !tried[x.header] {
			tried[x.header] = true
			found = append(found, x)
		}
	}
	const maxCandidates = 4
	for _, x := range found[:min(len(found), maxCandidates)] {
		// struct __cxa_eh_globals { __cxa_exception *caughtExceptions; unsigned uncaughtExceptions; }
		isGlobals := func(addr uint64) bool {
			const maxUncaught, maxStale = 16, 256 << 10
			onStack := addr+maxStale >= sp && addr <= outermost
			uncaught, ok := e.mem.word(addr + wordSize)
			// An exception that was thrown in a handler points to the one before it.
			const nextException = -48
			_, inHeader := e.exceptionAt(offset(addr, -nextException))
			return !onStack && !inHeader && ok && uncaught < maxUncaught
		}
		// A thread's variables lie above its stack, except for the main thread's.
		const maxVariables = 256 << 10
		if e.mem.search(outermost, outermost+maxVariables, x.header, isGlobals) || e.mem.searchData(x.header, isGlobals) {
			return x, true
		}
	}
	return exception{}, false
}

// exceptionNear returns the exception whose header or object starts at addr.
func (e *Examiner) exceptionNear(addr uint64) (exception, bool) {
	const alignment = 16
	if addr < nullZone || addr%alignment != 0 {
		return exception{}, false
	}
	for _, distance := range [...]int{0, 80, 96, -thrownObject} {
		if x, ok := e.exceptionAt(offset(addr, distance)); ok {
			return x, true
		}
	}
	return exception{}, false
}

// exceptionAt returns the exception whose _Unwind_Exception is at addr, if it has been
// caught and not yet freed.
func (e *Examiner) exceptionAt(addr uint64) (exception, bool) {
	var word [wordSize]byte
	if len(e.mem.readCaptured(word[:], addr)) < wordSize {
		return exception{}, false
	}
	class := le.Uint64(word[:])
	runtime, ok := cxxRuntimes[class&^1]
	if !ok || int32(e.mem.pointer(offset(addr, handlerCount))) == 0 {
		return exception{}, false
	}
	x := exception{header: offset(addr, runtime.header), object: addr + thrownObject}
	if class&1 != 0 {
		x.object = e.mem.pointer(offset(addr, runtime.primary))
	}
	// In a freed one this is zero, or a pointer of malloc's.
	const maxReferences = 1 << 12
	references := e.mem.pointer(offset(x.object-thrownObject, runtime.references))
	return x, references > 0 && references < maxReferences
}

// typeName returns the mangled name in a std::type_info, or "".
func (e *Examiner) typeName(typeInfo uint64) string {
	// A star marks a type that is local to its file.
	return strings.TrimPrefix(e.mem.text(e.mem.pointer(typeInfo+wordSize)), "*")
}

// what returns the text of a thrown object: a std::exception's what(), or a C string.
func (e *Examiner) what(object, typeInfo uint64, mangled string) string {
	if mangled == "PKc" || mangled == "Pc" {
		return e.mem.text(e.mem.pointer(object))
	}
	budget := 64 // of classes, as the memory may describe any graph
	base, ok := e.findStdException(object, typeInfo, &budget)
	if !ok {
		return ""
	}
	const whatSlot = 2 * wordSize // after the two destructors
	text, ok := e.callGetter(e.mem.pointer(e.mem.pointer(base)+whatSlot), base)
	if !ok {
		return ""
	}
	return e.mem.text(text)
}

// findStdException returns the address of the std::exception within an object. The
// layouts are those of section 2.9.5 of the ABI.
func (e *Examiner) findStdException(object, typeInfo uint64, budget *int) (uint64, bool) {
	*budget--
	if *budget < 0 {
		return 0, false
	}
	if e.typeName(typeInfo) == "St9exception" {
		return object, true
	}
	// A type_info's own type says how it lists the bases. That stands just before its vtable.
	switch e.typeName(e.mem.pointer(e.mem.pointer(typeInfo) - wordSize)) {
	case "N10__cxxabiv120__si_class_type_infoE":
		const baseType = 16
		return e.findStdException(object, e.mem.pointer(typeInfo+baseType), budget)
	case "N10__cxxabiv121__vmi_class_type_infoE":
		const flagsAndCount, baseInfo, baseInfoSize, virtualMask, offsetShift = 16, 24, 16, 1, 8
		count := e.mem.pointer(typeInfo+flagsAndCount) >> 32
		for i := uint64(0); i < count && *budget > 0; i++ {
			entry := typeInfo + baseInfo + i*baseInfoSize
			offsetFlags := int64(e.mem.pointer(entry + wordSize))
			distance := uint64(offsetFlags >> offsetShift)
			if offsetFlags&virtualMask != 0 {
				distance = e.mem.pointer(e.mem.pointer(object) + distance)
			}
			if base, ok := e.findStdException(object+distance, e.mem.pointer(entry), budget); ok {
				return base, true
			}
		}
	}
	return 0, false
}

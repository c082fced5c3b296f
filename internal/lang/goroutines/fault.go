package goroutines

import (
	"example.com/unspool/cause"
	"example.com/unspool/internal/source"
	"example.com/unspool/unwind"
)

// A signalPanic finds the fault behind a fatal panic. The runtime's handler notes the
// signal in the g, and returns as if the code had called sigpanic. So the stack has no
// signal frame for it, and the process ends by a SIGABRT.
type signalPanic struct {
	g           uint64 // of the goroutine that is in fatalpanic, once that frame has been seen
	wasSigpanic bool   // the frame before was that of sigpanic
}

// faultAt is called for each frame in turn. It returns the fault that interrupted this one, or nil.
func (p *signalPanic) faultAt(h *heap, cursor *unwind.Cursor) *cause.Fault {
	frame := cursor.Frame()
	name, _ := h.functionAt(frame.Addr())
	if name == "runtime.fatalpanic" {
		regs := cursor.Regs()
		p.g, _ = regs.Get(registersOf[regs.Arch()].g)
	}
	interrupted := p.wasSigpanic
	p.wasSigpanic = name == "runtime.sigpanic"
	fields := &h.g
	// The g has only the last signal, which a deferred function may have caused.
	if !interrupted || p.g == 0 || h.word(p.g+fields.sigPC) != frame.PC {
		return nil
	}
	signal, code := int32(h.word(p.g+fields.sig)), int32(h.word(p.g+fields.sigCode))
	if !source.DumpsCore(int(signal)) {
		return nil
	}
	fault := source.NewFault(int(signal), int(code), h.word(p.g+fields.sigAddr))
	fault.PC = frame.PC
	return fault
}

package perfdata

import "iter"

// The markers in a callchain: PERF_CONTEXT_*.
const (
	contextHV           = 1<<64 - 32
	contextKernel       = 1<<64 - 128
	contextUser         = 1<<64 - 512
	contextUserDeferred = 1<<64 - 640
	contextGuestKernel  = 1<<64 - 2176
	contextGuestUser    = 1<<64 - 2560
	contextMax          = 1<<64 - 4095
)

// A Link is one address of a callchain.
type Link struct {
	Addr  uint64
	Mode  Mode
	First bool // the interrupted instruction of its Mode, not a return address
}

// Callchain yields the addresses that the kernel walked, innermost first.
func (s *Sample) Callchain() iter.Seq[Link] {
	return func(yield func(Link) bool) {
		link := Link{Mode: s.Mode, First: true}
		for _, link.Addr = range s.callchain {
			if link.Addr == contextUserDeferred {
				// The deferred half was lost, or it would have replaced this marker.
				return
			}
			if isMarker := link.Addr >= contextMax; isMarker {
				link.Mode = modeOfContext(link.Addr)
				link.First = true
				continue
			}
			if !yield(link) {
				return
			}
			link.First = false
		}
	}
}

func modeOfContext(marker uint64) Mode {
	switch marker {
	case contextKernel:
		return Kernel
	case contextUser:
		return User
	case contextHV:
		return Hypervisor
	case contextGuestKernel:
		return GuestKernel
	case contextGuestUser:
		return GuestUser
	}
	return Unknown
}

// cookie returns the key of the deferred callchain that completes s, if any.
func (s *Sample) cookie() (uint64, bool) {
	if n := len(s.callchain); n >= 2 && s.callchain[n-2] == contextUserDeferred {
		return s.callchain[n-1], true
	}
	return 0, false
}

// spliceDeferred puts a deferred callchain in the place of its marker and cookie.
func (s *Sample) spliceDeferred(d *deferredCallchain) {
	s.callchain = append(s.callchain[:len(s.callchain)-2], contextUser)
	s.callchain = append(s.callchain, d.chain...)
}

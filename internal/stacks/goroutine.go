package stacks

import (
	"encoding/binary"

	"example.com/unspool/capture"
	"example.com/unspool/unwind"
)

// creatorOf returns the place of the go statement that made the sample's goroutine, or nil.
func (t *Tracer) creatorOf(s *capture.Sample) *Place {
	if s.Goroutine == nil || s.Goroutine.CreatorPC == 0 {
		return nil
	}
	return &t.siteOf(s.Thread.Space, unwind.Frame{PC: s.Goroutine.CreatorPC}).places[0]
}

// appendGoroutineKey appends what goroutines must share, besides frames, to be alike.
func appendGoroutineKey(key []byte, s *Stack) []byte {
	if s.Goroutine == nil {
		return append(key, 0)
	}
	key = appendText(append(key, 1), s.Goroutine.State)
	key = appendText(key, s.Goroutine.WaitReason)
	creator := s.Goroutine.CreatorPC
	if s.CreatedBy != nil && s.CreatedBy.HasFileOffset {
		creator = s.CreatedBy.FileOffset
	}
	return binary.AppendUvarint(key, creator)
}

// goroutineID returns 0 for a thread that runs no goroutine.
func (s *Stack) goroutineID() uint64 {
	if s.Goroutine == nil {
		return 0
	}
	return s.Goroutine.ID
}

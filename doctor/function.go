package doctor

import "sort"

// A frameKind is what a function does about the frame pointer.
type frameKind uint8

const (
	noFrame frameKind = iota // it needs no frame, or that cannot be told
	withoutFramePointer
	withFramePointer
)

type function struct {
	span
	frame frameKind
}

// A functionList is in order of address.
type functionList []function

// at returns the function that holds addr, or a zero one.
func (l functionList) at(addr uint64) function {
	i := sort.Search(len(l), func(i int) bool { return l[i].start > addr })
	if i > 0 && l[i-1].has(addr) {
		return l[i-1]
	}
	return function{}
}

// framePointers returns the share that keep one, of the functions that have a frame.
func (l functionList) framePointers() (s Share) {
	for _, f := range l {
		if f.frame != noFrame {
			s.Of++
		}
		if f.frame == withFramePointer {
			s.Have++
		}
	}
	return s
}

package main

// int viaC(int);
import "C"

// callC goes to C and back depth+1 times over.
//
//go:noinline
func callC(depth int) { sink += int(C.viaC(C.int(depth))) }

//export backInGo
func backInGo(depth C.int) C.int {
	if depth > 0 {
		sink += huge(sink)
		callC(int(depth) - 1)
	}
	return depth
}

// huge makes the stack move while C holds pointers into it.
//
//go:noinline
func huge(n int) int {
	if n < 0 { // the frame is made all the same
		var room [40000]byte
		return touch(&room[n&7])
	}
	return n
}

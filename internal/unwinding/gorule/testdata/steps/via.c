//go:build cgo
// +build cgo

#include "_cgo_export.h"

// The frame's size varies, so its caller is found through a register that Go must give back.
int viaC(int depth) {
	volatile char room[depth + 1];
	room[depth] = 1;
	return backInGo(depth) + room[depth];
}

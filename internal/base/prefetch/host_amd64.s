//go:build gc && !purego

#include "textflag.h"

// A prefetch never faults, so the last may lie past the end.
TEXT ·Bytes(SB), NOSPLIT, $0-24
	MOVQ b_base+0(FP), AX
	MOVQ b_len+8(FP), CX
	ADDQ AX, CX

loop:
	PREFETCHT0 (AX)
	PREFETCHT0 64(AX)
	ADDQ $128, AX
	CMPQ AX, CX
	JB   loop
	RET

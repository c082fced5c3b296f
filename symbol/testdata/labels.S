/* Symbols of every awkward shape, for any of the three architectures. */
#define MARK(n) .byte 0xf1, 0xe7, 0xd3, n
	.text
	.globl large, sizeless, dispatch, versioned
	.type large, %function
marker_at_large:
large:
	MARK(60)
	.type small, %function
small:
	MARK(61)
	.size small, . - small
.Llocal:
	nop
	.balign 4
	MARK(62)
	.size large, . - large

	.type sizeless, %function
sizeless:
	nop
	.balign 4
	MARK(63)

	.type dispatch, %gnu_indirect_function
dispatch:
	MARK(64)
	.size dispatch, . - dispatch

	.type versioned, %function
versioned:
	MARK(65)
	.size versioned, . - versioned
	.symver versioned, api@@V2, remove

	.type promoted.llvm.1234, %function
promoted.llvm.1234:
	MARK(66)
	.size promoted.llvm.1234, . - promoted.llvm.1234

	.section .note.GNU-stack, "", %progbits

// What only assembly says: an outermost frame, a signal frame, and a return
// address that is kept in a register. The program is never run.

	.text
	.globl	_start
	.type	_start, %function
_start:
	.cfi_startproc
#if VERSION == 3 && defined(__x86_64__)
	.cfi_undefined rip
#elif VERSION == 3
	.cfi_undefined x30
#endif
	nop
	nop
	.cfi_endproc
	.size	_start, . - _start

#if VERSION == 3 && defined(__x86_64__)
	.globl	interrupted
	.type	interrupted, %function
interrupted:
	.cfi_startproc
	.cfi_signal_frame
	push	%rbp
	.cfi_def_cfa_offset 16
	.cfi_offset rbp, -16
	ud2
	.cfi_endproc
	.size	interrupted, . - interrupted

	.globl	in_register
	.type	in_register, %function
in_register:
	.cfi_startproc
	pop	%rdi
	.cfi_def_cfa_offset 0
	.cfi_register rip, rdi
	jmp	*%rdi
	.cfi_endproc
	.size	in_register, . - in_register
#endif

	.section .note.GNU-stack, "", %progbits

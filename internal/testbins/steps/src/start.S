// What frames.c needs in place of a C library, and frames that no compiler makes.

#define FUNCTION(name) .globl name; .type name, %function; name:
#define END(name) .size name, . - name

	.text
#if defined(__x86_64__)

FUNCTION(_start)
	xor %ebp, %ebp
	call main
	hlt
END(_start)

FUNCTION(system_call)
	mov %rdi, %rax
	mov %rsi, %rdi
	mov %rdx, %rsi
	mov %rcx, %rdx
	mov %r8, %r10
	syscall
	ret
END(system_call)

FUNCTION(restorer)
	mov $15, %rax
	syscall
END(restorer)

// Its table describes the prologue and not the epilogue.
FUNCTION(omits_epilogue)
	.cfi_startproc
	push %rbx
	.cfi_adjust_cfa_offset 8
	.cfi_offset %rbx, -16
	sub $32, %rsp
	.cfi_adjust_cfa_offset 32
	call *%rdi
	add $32, %rsp
	pop %rbx
	ret
	.cfi_endproc
END(omits_epilogue)

// Its table has an entry, with nothing in it.
FUNCTION(empty_entry)
	.cfi_startproc
	push %rbx
	.rept 8
	inc %rbx
	.endr
	pop %rbx
	ret
	.cfi_endproc
END(empty_entry)

// As cryptographic code does, it keeps the stack pointer only in its frame.
FUNCTION(realigned)
	mov %rsp, %rax
	push %rbx
	sub $100, %rsp
	and $-64, %rsp
	mov %rax, 24(%rsp)
	xor %ebx, %ebx
	call empty_entry
	call resolve
	mov 24(%rsp), %rsi
	mov -8(%rsi), %rbx
	lea (%rsi), %rsp
	ret
END(realigned)

// As a PLT does, it pushes words for code that then makes the call.
FUNCTION(lazily)
	push $0
	jmp 1f
1:	push %rdi
	jmp resolver
END(lazily)

FUNCTION(resolver)
	push %rbx
	mov %rsp, %rbx
	and $-64, %rsp
	mov 8(%rbx), %rdi
	call realigned
	mov %rbx, %rsp
	mov (%rsp), %rbx
	add $24, %rsp
	jmp *%rax
END(resolver)

#elif defined(__aarch64__)

FUNCTION(_start)
	mov x29, #0
	mov x30, #0
	bl main
	brk #0
END(_start)

FUNCTION(system_call)
	mov x8, x0
	mov x0, x1
	mov x1, x2
	mov x2, x3
	mov x3, x4
	svc #0
	ret
END(system_call)

// Its table describes the prologue and not the epilogue.
FUNCTION(omits_epilogue)
	.cfi_startproc
	stp x19, x30, [sp, #-48]!
	.cfi_def_cfa_offset 48
	.cfi_offset x19, -48
	.cfi_offset x30, -40
	blr x0
	ldp x19, x30, [sp], #48
	mov x0, #0
	ret
	.cfi_endproc
END(omits_epilogue)

// As a PLT does, it pushes words for code that then makes the call.
FUNCTION(lazily)
	nop
	stp x16, x30, [sp, #-16]!
	adr x17, resolver
	br x17
END(lazily)

// Its table leaves those words out of the frame.
FUNCTION(resolver)
	.cfi_startproc
	.cfi_rel_offset x30, 8
	stp x8, x9, [sp, #-32]!
	.cfi_adjust_cfa_offset 32
	bl resolve
	ldp x8, x9, [sp], #32
	.cfi_adjust_cfa_offset -32
	ldp x17, x30, [sp], #16
	.cfi_adjust_cfa_offset -16
	br x0
	.cfi_endproc
END(resolver)

#elif defined(__riscv)

FUNCTION(_start)
	.option push
	.option norelax
	lla gp, __global_pointer$
	.option pop
	call main
	ebreak
END(_start)

FUNCTION(system_call)
	mv a7, a0
	mv a0, a1
	mv a1, a2
	mv a2, a3
	mv a3, a4
	ecall
	ret
END(system_call)

// Its table describes the prologue and not the epilogue.
FUNCTION(omits_epilogue)
	.cfi_startproc
	addi sp, sp, -48
	.cfi_def_cfa_offset 48
	sd ra, 40(sp)
	.cfi_offset ra, -8
	jalr a0
	ld ra, 40(sp)
	addi sp, sp, 48
	ret
	.cfi_endproc
END(omits_epilogue)

// Its table has an entry, with nothing in it.
FUNCTION(lazily)
	.cfi_startproc
	addi sp, sp, -32
	sd ra, 8(sp)
	call resolve
	ld ra, 8(sp)
	addi sp, sp, 32
	jr a0
	.cfi_endproc
END(lazily)

// The millicode of -msave-restore: ra and n registers from s0 on. The routines that
// save share a tail, which gives back the room that was not needed.
#define SIZE(n) ((n + 2) / 2 * 16)

.macro each op, n, size
	.set offset, \size - 8
	.set left, \n
	.irp register, ra, s0, s1, s2, s3, s4, s5, s6, s7, s8, s9, s10, s11
	.if left >= 0
	\op \register, offset(sp)
	.endif
	.set offset, offset - 8
	.set left, left - 1
	.endr
.endm

.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12
FUNCTION(__riscv_save_\n)
	addi sp, sp, -SIZE(12)
	li t1, (SIZE(12) - SIZE(\n)) / 16
	each sd, \n, SIZE(12)
	.if \n < 12
	j 1f
	.else
1:	slli t1, t1, 4
	add sp, sp, t1
	jr t0
	.endif
END(__riscv_save_\n)
.endr

.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12
FUNCTION(__riscv_restore_\n)
	each ld, \n, SIZE(\n)
	addi sp, sp, SIZE(\n)
	ret
END(__riscv_restore_\n)
.endr

#endif

	.section .note.GNU-stack, "", %progbits

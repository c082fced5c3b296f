// Tables as compilers write them, weighed by how closely they follow the code. See
// listing_test.go for what the comments claim.
	.text
	.globl _start
_start:
	bl early_epilogue
	brk #0

// rustc describes no epilogue, and may schedule one long before the return.
function early_epilogue
	.cfi_startproc
	str x30, [sp, #-96]!
	.cfi_def_cfa_offset 96
	.cfi_offset x30, -96
	add x0, x0, #1                 // cfi => believed
	.rept 20
	add x0, x0, #1
	.endr
	blr x1
	ldr x30, [sp], #96
	add x0, x0, #1                 // cfi => contradicted corrected sp+0
	.rept 100
	add x0, x0, #1
	.endr
1:	subs x0, x0, #1                // cfi => contradicted corrected sp+0
	b.ne 1b
	ret
	.cfi_endproc
endfunction early_epilogue

// Nor does clang -Oz, so at a tail call its table rests on the restored x29.
function tail_call
	.cfi_startproc
	stp x29, x30, [sp, #-16]!
	mov x29, sp
	.cfi_def_cfa x29, 16
	.cfi_offset x30, -8
	.cfi_offset x29, -16
	blr x1                         // cfi => believed
	ldp x29, x30, [sp], #16
	b calls_at_once                // cfi => contradicted corrected sp+0
	.cfi_endproc
endfunction tail_call

// What follows a tail call says nothing for the rule before it.
function calls_at_once
	ldp x29, x0, [x1]
	blr x1
	brk #0
endfunction calls_at_once

// A table that has described one epilogue is trusted to describe them all.
function described
	.cfi_startproc
	str x30, [sp, #-16]!
	.cfi_def_cfa_offset 16
	.cfi_offset x30, -16
	cbz x0, 2f
1:	ldr x30, [sp], #16
	.cfi_remember_state
	.cfi_def_cfa_offset 0
	.cfi_restore x30
	ret
	.cfi_restore_state
2:	add x0, x0, #1                 // cfi => believed
	.rept 20
	add x0, x0, #1
	.endr
	cbz x0, 1b
	.rept 100
	add x0, x0, #1
	.endr
	b 1b
	.cfi_endproc
endfunction described

// clang -Oz describes a leaf's prologue only once it is over.
function late_leaf
	.cfi_startproc
	sub sp, sp, #32
	stp x20, x19, [sp, #16]        // cfi => contradicted corrected sp+32
	.cfi_def_cfa_offset 32
	.cfi_offset x19, -8
	.cfi_offset x20, -16
	.rept 10
	add x19, x19, #1
	.endr
	ldp x20, x19, [sp, #16]
	add sp, sp, #32
	ret
	.cfi_endproc
endfunction late_leaf

// rustc may describe a whole prologue at its start, and an epilogue only at its end.
function out_of_step
	.cfi_startproc
	sub sp, sp, #48
	.cfi_def_cfa_offset 48
	.cfi_offset x30, -16
	.cfi_offset x19, -8
	add x0, x0, #1                 // cfi => contradicted corrected sp+48
	.rept 20
	add x0, x0, #1
	.endr
	str x30, [sp, #32]
	str x19, [sp, #40]             // cfi => contradicted corrected sp+48
	blr x1                         // cfi => believed
	ldp x30, x19, [sp, #32]
	add sp, sp, #48
	add x0, x0, #1                 // cfi => contradicted corrected sp+0
	.rept 100
	add x0, x0, #1
	.endr
	add x0, x0, #1                 // cfi => contradicted corrected sp+0
	.rept 20
	add x0, x0, #1
	.endr
	.cfi_def_cfa_offset 0
	.cfi_restore x30
	.cfi_restore x19
	ret
	.cfi_endproc
endfunction out_of_step

// A table that describes epilogues is not doubted for a switch, whose cases the
// analysis knows less well.
function switches
	.cfi_startproc
	str x30, [sp, #-16]!
	.cfi_def_cfa_offset 16
	.cfi_offset x30, -16
	ldr x1, [x2, x0, lsl #3]       // cfi => believed
	br x1
	ldr x30, [sp], #16
	.cfi_def_cfa_offset 0
	.cfi_restore x30
	ret
	.cfi_endproc
endfunction switches

// A jump to the function's end is for what cannot happen, and the prologue there is not its own.
function unreachable
	.cfi_startproc
	str x30, [sp, #-16]!
	.cfi_def_cfa_offset 16
	.cfi_offset x30, -16
	cbz x0, 1f                     // cfi => believed
	b 2f
1:	ldr x30, [sp], #16
	.cfi_def_cfa_offset 0
	.cfi_restore x30
	ret
2:
	.cfi_endproc
endfunction unreachable
	str x30, [sp, #-16]!
	brk #0

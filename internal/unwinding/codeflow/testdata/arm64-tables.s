// Unwind tables that are right, and tables that the code disproves. See
// listing_test.go for what the comments claim.
	.text
	.globl _start
_start:
	bl outlined
	brk #0

// clang -Oz describes a prologue only once it is over.
function outlined
	stp x29, x30, [sp, #-32]!      // table sp+0 => believed kept
	mov x29, sp                    // table sp+0 => contradicted corrected
	blr x1                         // table sp+0 => contradicted corrected
	blr x1                         // table sp+32 ra=-24 x29=-32 => believed kept
	ldp x29, x30, [sp], #32        // table sp+32 ra=-24 x29=-32 => believed kept
	ret                            // table sp+0 => believed kept
endfunction outlined

function late_record
	stp x29, x30, [sp, #-16]!
	mov x29, sp                    // table sp+0 x29=-16 => contradicted corrected
	brk #0
endfunction late_record

function late_store
	sub sp, sp, #32
	str x30, [sp, #16]             // table sp+0 => contradicted corrected
	brk #0
endfunction late_store

function early_store
	sub sp, sp, #32
	str x30, [sp, #16]             // table sp+32 ra=-16 => contradicted corrected
	brk #0
endfunction early_store

function late_realignment
	stp x29, x30, [sp, #-16]!
	mov x29, sp
	sub x9, sp, #48
	and sp, x9, #-64               // table sp+16 ra=-8 x29=-16 => contradicted kept
	and sp, x9, #-64               // table x29+16 ra=-8 x29=-16 => believed kept
	brk #0
endfunction late_realignment

// GCC's table rests on x29 after the epilogue has restored it.
function stale_frame_pointer
	stp x29, x30, [sp, #-16]!
	mov x29, sp
	blr x1
	ldp x29, x30, [sp]
	add sp, sp, #16                // table x29+16 => contradicted corrected
	ret                            // table x29+16 => contradicted corrected
endfunction stale_frame_pointer

// Loads from the stack are part of an epilogue, however many there are.
function long_epilogue
	sub sp, sp, #96
	ldr x0, [sp]                   // table sp+112 => contradicted corrected
	.rept 9
	ldr x1, [sp, #8]
	.endr
	add sp, sp, #96
	br x16                         // table sp+96 => contradicted corrected
endfunction long_epilogue

// glibc's rawmemchr keeps its return address in x15, and its table names another register.
function keeps_link
	mov x15, x30
	bl outlined                    // table sp+0 ra=x14 => implausible corrected
	ret x15
endfunction keeps_link

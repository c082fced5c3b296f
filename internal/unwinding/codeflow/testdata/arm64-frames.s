// Frames with a frame pointer. See listing_test.go for what the comments claim.
	.text
	.globl _start
_start:
	blr x1
	brk #0

// The stack pointer is preferred in a frame of fixed size, unless the code is a JIT's.
unit
	stp x29, x30, [sp, #-16]!
	mov x29, sp
	blr x1                         // => sp+16
	blr x1                         // generated => x29+16
	ldp x29, x30, [sp], #16
	ret

// After an alloca, a landing pad may be entered with any stack pointer. So the frame
// pointer is used throughout.
unit
	stp x29, x30, [sp, #-16]!
	mov x29, sp
	blr x1                         // => x29+16
	sub sp, sp, x0
	blr x1
	mov sp, x29
	ldp x29, x30, [sp], #16
	ret

// A cold part follows another's noreturn call. Its epilogue would confirm any frame
// with a frame pointer, so the jump to it must be asked first.
unit
	stp x29, x30, [sp, #-16]!
	mov x29, sp
	sub sp, sp, #32
	cbz x0, cold
	brk #0
linked_unit
	stp x29, x30, [sp, #-16]!
	mov x29, sp
	blr x1
cold:
	mov sp, x29                    // => sp+48
	ldp x29, x30, [sp], #16
	ret

// An epilogue that ends in a tail call tells the frame.
unit
	ldp x19, x30, [sp], #32        // => sp+32 ra=-24 x19=-32
	br x16

// A loop that probes the stack may leave by its branch.
unit
	sub x9, sp, #0x4000
1:	sub sp, sp, #0x1000
	str xzr, [sp]                  // => x9+16384
	cmp sp, x9
	b.eq 2f
	b 1b
2:	add sp, sp, #0x4000            // => sp+16384
	ret

// A return is clean only if the stack and the preserved registers are as on entry.
unit
	add sp, sp, #16                // => sp+16
	ret
unit
	ldr x19, [x0]                  // => sp+0 guessed
	ret

// A function that pops more than it pushed has lost track of its caller.
unit
	stp x29, x30, [sp, #-16]!
	ldp x29, x30, [sp], #32
	mov x0, #0                     // => none
	brk #0

// A guess is refuted by a call that overwrites the only return address.
unit
	stp x19, x30, [sp, #-32]!
	blr x1
	brk #0
	ldp x19, x30, [sp], #32        // => none
	blr x1

// A jump through a pointer is a tail call only if all is as on entry.
unit
	sub sp, sp, #16                // => sp+0 guessed
	br x16
unit
	mov x1, x19                    // => sp+0 guessed
	mov x19, x0
	br x16

// Assembly restores vector registers four at a time.
unit
	sub sp, sp, #96
	ld1 {v12.2s-v15.2s}, [sp], #32
	ld1 {v8.4s-v10.4s}, [sp], #48  // => sp+64
	ld2 {v8.2s, v9.2s}, [sp], #16  // => sp+16
	ret

// LLVM's probing loop stores between its comparison and its branch.
unit
	sub x9, sp, #0x8000
1:	sub sp, sp, #0x1000
	cmp sp, x9
	str xzr, [sp]
	b.ne 1b
	mov x9, xzr
	add sp, sp, #0x8000            // => sp+32768
	ret

// After "=>" stands the rule before that instruction: see listing_test.go.
	.arch armv8.5-a+sve
	.text
	.globl _start
_start:
	mov x30, #0                    // => outermost
	bl signs
	bl die                         // => outermost
// This follows start-up code, and is none.
	nop                            // => sp+0 ra=x30
	b signs                        // => sp+0 ra=x30

die:
	stp x29, x30, [sp, #-16]!
	blr x1                         // => sp+16 ra=-8

signs:
	paciasp                        // => sp+0 ra=x30
	mov x12, #0x1230
	movk x12, #0x10, lsl #16
	sub sp, sp, x12                // => sp+0
	stp x19, x30, [sp]             // => sp+1053232 ra=x30
	ldadd x0, x19, [x1]            // => sp+1053232 ra=-1053224 x19=-1053232
	ldp x19, x30, [sp]
	add sp, sp, x12
	retaa                          // => sp+0 ra=x30 x19=same

// The size of this frame depends on the vector length.
	stp x29, x30, [sp, #-16]!      // => sp+0
	mov x29, sp
	addvl sp, sp, #-2
	blr x1                         // => x29+16 ra=-8 x29=-16
	addvl sp, sp, #2
	ldp x29, x30, [sp], #16        // => x29+16
	ret                            // => sp+0 ra=x30

// It knows that its callee leaves x15 alone.
	mov x15, x30                   // => sp+0 ra=x30
	bl signs                       // => sp+0 ra=x15
	ret x15                        // => sp+0 ra=x15

// A landing pad.
	stp x19, x30, [sp, #-48]!
	blr x1
	ldp x19, x30, [sp], #48
	ret
	mov x19, x0                    // => sp+48 ra=-40 x19=-48
	bl die                         // => sp+48

// A new thread calls its function and exits.
	mov x8, #220                   // => sp+0
	svc #0
	cbz x0, 1f
	ret                            // => sp+0 ra=x30
1:	mov x29, #0                    // => outermost
	blr x10                        // => outermost
	mov x8, #93
	svc #0                         // => outermost

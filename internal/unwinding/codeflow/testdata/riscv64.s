// After "=>" stands the rule before that instruction: see listing_test.go.
	.option norelax
	.text
	.globl _start
_start:
	call large                     // => outermost
	ebreak                         // => outermost

die:
	addi sp, sp, -16
	sd ra, 8(sp)
	jalr a1                        // => x2+16 ra=-8

large:
	addi sp, sp, -32               // => x2+0 ra=x1
	sd ra, 24(sp)                  // => x2+32 ra=x1
	sd s1, 16(sp)                  // => x2+32 ra=-8 x9=same
	li t0, -70000
	add sp, sp, t0                 // => x2+32 x9=-16
	fmv.x.d s1, fa0                // => x2+70032
	beqz a0, 1f
	li t0, 70000
	add sp, sp, t0
	ld s1, 16(sp)                  // => x2+32
	ld ra, 24(sp)
	addi sp, sp, 32
	tail die                       // => x2+0 ra=x1 x9=same
1:	call die                       // => x2+70032
// Nothing names this function or parts it from the call before.
	addi sp, sp, -16               // => x2+0 ra=x1
	sd s0, 8(sp)
	addi s0, sp, 16
	sub sp, sp, a0
	sd zero, 0(sp)                 // => x8+0 ra=x1 x8=-8
	addi sp, s0, -16
	ld s0, 8(sp)
	addi sp, sp, 16                // => x2+16
	ret

// A new thread calls its function and exits.
	li a7, 220                     // => x2+0
	ecall
	beqz a0, 1f
	ret                            // => x2+0 ra=x1
1:	ld a1, 0(sp)                   // => outermost
	jalr a1                        // => outermost
	li a7, 93
	ecall                          // => outermost

// Switches, and start-up code. See listing_test.go for what the comments claim.
	.text
	.globl _start
_start:
	ebreak

// A case follows a call that never returns, and is made with one more register saved.
unit
function saves_on_one_path
	addi sp, sp, -32
	sd ra, 24(sp)
	add a5, a5, a4
	jr a5
	jalr a1                        // => x2+32 s1=same proven
	beqz a0, 1f
	sd s1, 8(sp)
	mv s1, a0
	jalr a1                        // => x2+32 s1=-24
	bne a0, s1, 2f                 // => x2+32 s1=-24
	ld s1, 8(sp)
1:	ld ra, 24(sp)                  // => x2+32 s1=same
	addi sp, sp, 32
	ret
2:	jalr a2
	li a0, 7                       // => x2+32 s1=same
	jalr a1
	j 1b
endfunction saves_on_one_path

// An unreachable default is too far for a branch, and saves a register for nothing.
unit
	addi sp, sp, -32
	sd ra, 24(sp)
	bgeu a4, a3, 1f
	j 2f
1:	add a5, a5, a4
	jr a5
	ld ra, 24(sp)                  // => x2+32
	addi sp, sp, 32
	ret
2:	sd s1, 8(sp)
	addi sp, sp, -16               // => x2+0
	sd ra, 8(sp)                   // => x2+16
	jalr a1
	ld ra, 8(sp)
	addi sp, sp, 16
	ret

// With no file, the entry point is known by what it does.
unit
	jal 1f                         // generated => outermost
	andi sp, sp, -16
	jalr a2                        // generated => outermost
	ebreak
1:	auipc gp, 0x16
	ret

// Only one of the ways to this return has given back room, so the rule does not rest on t1.
unit
	addi sp, sp, -112
	li t1, 96
	add sp, sp, t1
1:	jr t0                          // => x2+16 ra=x5
	addi sp, sp, -16
	j 1b

// A table of 32-bit addresses makes a switch of what follows the call, and no thunk.
unit
	addi sp, sp, -32
	sd ra, 24(sp)
	jalr a1
	lw a5, 0(a0)                   // => x2+32
	jr a5
unit
	addi sp, sp, -32
	sd ra, 24(sp)
	jalr a1
	lw t1, 0(a0)                   // => x2+32
	jr t1

// A call that does not return is followed by a leaf too long for a probe.
unit
	addi sp, sp, -16
	sd ra, 8(sp)
	jalr a1
	addi a0, a0, 1                 // => x2+0
	.rept 500
	addi a0, a0, 1
	.endr
	ret

// With no file, the entry point is also known where main ends in a call just before it.
unit
	addi sp, sp, -16
	sd ra, 8(sp)
	sd s0, 0(sp)
	addi s0, sp, 16
	jalr a0                        // generated => x8+0
	jal 1f                         // generated => outermost
	andi sp, sp, -16
	jalr a2                        // generated => outermost
	ebreak
1:	auipc gp, 0x16
	ret

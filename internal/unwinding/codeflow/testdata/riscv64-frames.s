// Frames of riscv64's own kinds. See listing_test.go for what the comments claim.
	.option norelax
	.text
	.globl _start
_start:
	jalr a1
	ebreak

// The frame pointer points above the record, which in a leaf is half the size.
unit
	addi sp, sp, -16
	sd ra, 8(sp)
	sd s0, 0(sp)
	addi s0, sp, 16
	jalr a1                        // generated => x8+0
	addi sp, sp, -16               // => x2+0
	sd s0, 8(sp)
	addi s0, sp, 16
	ebreak

// The size of a very large frame is built with a shift.
unit
	li t0, 1
	slli t0, t0, 20
	sub sp, sp, t0
	add sp, sp, t0                 // => x2+1048576
	ret

// Two functions that share millicode have a frame each, for their landing pads.
unit
	jal t0, save
	addi sp, sp, -32
	jalr a1
	jalr a1
	ebreak
	jal t0, save
	jalr a1
	ebreak
	ld s1, 0(a0)                   // => x2+16
	ebreak
unit
save:
	addi sp, sp, -16
	sd s1, 0(sp)
	sd ra, 8(sp)
	jr t0

// Millicode may store into its caller's frame, as no function does.
unit
function save_tail
	sd ra, 8(sp)                   // => x2+0 ra=x5 proven
	jr t0
endfunction save_tail

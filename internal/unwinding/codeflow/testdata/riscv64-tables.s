// Unwind tables that are right, and tables that the code disproves. See
// listing_test.go for what the comments claim.
	.option norelax
	.text
	.globl _start
_start:
	call epilogue
	ebreak

// clang describes no epilogue, so the rule of the body lasts to the return,
// however far off that is.
function epilogue
	addi sp, sp, -16               // table x2+0 => believed kept
	sd ra, 8(sp)
	jalr a1                        // table x2+16 ra=-8 => believed kept
	ld ra, 8(sp)
	addi sp, sp, 16
	addi a0, a0, 1                 // table x2+16 ra=-8 => contradicted corrected
	.rept 100
	addi a0, a0, 1
	.endr
	addi a0, a0, 1                 // table x2+16 ra=-8 => contradicted corrected
	.rept 10
	addi a0, a0, 1
	.endr
	ret
endfunction epilogue

// A body that only seems long is believed once it comes to a call.
function body
	addi sp, sp, -32
	sd ra, 24(sp)
	sd s0, 16(sp)
	addi s0, sp, 32
	addi a0, a0, 1                 // table x2+32 ra=-8 x8=-16 => believed kept
	.rept 10
	addi a0, a0, 1
	.endr
	jalr a1
	addi sp, s0, -32               // table x2+32 ra=-8 x8=-16 => contradicted kept
	ld ra, 24(sp)
	ld s0, 16(sp)
	addi sp, sp, 32
	ret
endfunction body

// With -msave-restore, shared routines (millicode) make and drop the frame. The
// saving one is called through t0, and its table takes it for a function.
function saves
	jal t0, save_1                 // => x2+0 ra=x1
	mv s0, a0                      // => x2+16 ra=-8 x8=-16
	jalr a1
	j restore_1                    // => x2+16 ra=-8
endfunction saves

function save_1
	addi sp, sp, -16               // => x2+0 ra=x5
	sd s0, 0(sp)
	sd ra, 8(sp)                   // => x2+16 ra=x5
	mv t1, t1                      // => x2+16 ra=x5 x1=-8
	jr t0                          // table x2+0 => contradicted corrected
endfunction save_1

function restore_1
	ld s0, 0(sp)                   // => x2+16 ra=-8 x8=-16
	ld ra, 8(sp)
	addi sp, sp, 16
	ret                            // => x2+0 ra=x1
endfunction restore_1

// The saving routines share a tail, which gives back the room that each did not need.
unit
	jal t0, save_4
	jalr a1                        // => x2+48 ra=-8
	ebreak
unit
save_4:
	addi sp, sp, -112              // => x2+0 ra=x5
	li t1, 64
	sd ra, 104(sp)
	add sp, sp, t1                 // => x2+112 ra=x5
	jr t0                          // => x2+112-x6 ra=x5

// The habits of hand-written assembly. See listing_test.go for what the comments claim.
	.text
	.globl _start
_start:
	call overwrites_rbx
	hlt

unit
leaves_rcx_alone:
	lea 1(%rdi), %rax
	ret
writes_rcx_later:
	jz 1f
	ret
1:	call writes_rcx
	ret
writes_rcx:
	xor %ecx, %ecx
	ret

// The only way back to the CFA is in a scratch register, so the callee leaves that alone.
unit
	mov %rsp, %rcx
	and $-32, %rsp
	call leaves_rcx_alone          // => rcx+8
	call *%rsi                     // => rcx+8
	mov %rcx, %rsp                 // => rcx+8
	ret                            // => rsp+8

// Of two copies, the one that the callee writes does not serve even while it runs.
unit
	mov %rsp, %rcx
	mov %rsp, %r11
	and $-32, %rsp
	call writes_rcx_later          // => r11+8
	mov %r11, %rsp                 // => r11+8
	ret

// The stack pointer is lowered by a computed amount, and the old one kept in a slot.
unit
	mov %rsp, %rax
	push %rbx
	sub %rdi, %rsp
	mov %rax, 24(%rsp)             // => rax+8
	xor %eax, %eax                 // => [rsp+24]+8 rbx=-16
	push %rdx
	xor %ebx, %ebx                 // => [rsp+32]+8
	mov 32(%rsp), %rsi
	mov -8(%rsi), %rbx
	mov %rsi, %rsp
	ret                            // => rsp+8 rbx=same

// The amount itself is kept, and added back.
unit
	mov %rsp, %r11
	and $31, %r11
	add $96, %r11
	sub %r11, %rsp
	mov %r11, 16(%rsp)             // => rsp+8+r11
	mov %rbx, 8(%rsp)
	xor %r11d, %r11d
	xor %ebx, %ebx
	push %rax                      // => rsp+8+[rsp+16] rbx=[rsp+8]
	pop %rax                       // => rsp+16+[rsp+24]
	mov 8(%rsp), %rbx
	mov 16(%rsp), %r11
	add %r11, %rsp
	xor %eax, %eax                 // => rsp+8 rbx=same proven
	ret

// A copy in rbp is no frame pointer, and a subroutine may overwrite it.
unit
	push %rbp
	push %rbx
	mov %rsp, %rbp
	and $-64, %rsp
	mov %rbp, 8(%rsp)              // => rbp+24
	call *%rsi                     // => [rsp+8]+24
	mov 8(%rsp), %rsp
	pop %rbx
	pop %rbp
	ret

// A loop lowers the stack pointer, and takes the anchor along in the red zone.
unit
function moves_anchor
	mov %rsp, %rax
	and $-256, %rsp
	mov %rax, 88(%rsp)
	xor %eax, %eax
1:	mov 88(%rsp), %rdi             // => [rsp+88]+8
	lea -64(%rsp), %rsp
	mov %rdi, -8(%rsp)
	xor %edi, %edi                 // => rdi+8
2:	lea -64(%rsp), %rsp            // => [rsp-8]+8
	push 56(%rsp)                  // => [rsp+56]+8
	lea 8(%rsp), %rsp              // => [rsp+0]+8
	dec %ecx                       // => [rsp-8]+8
	jnz 2b
	jc 3f
	jo 4f
	lea 400(%rsp), %rsp
	inc %eax                       // => none
	lea 48(%rsp), %rsp
	inc %eax                       // => [rsp+88]+8
	jbe 1b
3:	ud2                            // => none
4:	call *%rsi                     // => none
	ud2
endfunction moves_anchor

// Paths that keep the anchor in different slots have none once they meet.
unit
function two_anchors
	mov %rsp, %rax
	and $-64, %rsp
	jz 1f
	mov %rax, 8(%rsp)
	jmp 2f
1:	mov %rax, 16(%rsp)
2:	xor %eax, %eax                 // => rax+8
	ud2                            // => none
endfunction two_anchors

// Paths that meet with the anchor at different distances have no one rule.
unit
function unbalanced
	mov %rsp, %rax
	and $-64, %rsp
	mov %rax, 8(%rsp)
	xor %eax, %eax
	jz 1f
	push %rcx
1:	ud2                            // => none
endfunction unbalanced

// A second rounding is not confused with the first, whatever still rests on that:
// the anchor, a register, a saved register or the distance to the CFA.
unit
function rounds_after_anchor
	mov %rsp, %rax
	and $-32, %rsp
	mov %rax, 8(%rsp)
	xor %eax, %eax
	sub %rdi, %rsp                 // => [rsp+8]+8
	and $-64, %rsp
	ud2                            // => none
endfunction rounds_after_anchor
function rounds_after_copy
	mov %rsp, %rax
	and $-32, %rsp
	mov %rsp, %rcx
	and $-64, %rsp
	mov %rax, 8(%rcx)
	xor %eax, %eax                 // => rax+8
	ud2                            // => none
endfunction rounds_after_copy
function rounds_after_save
	push %rbp
	mov %rsp, %rbp
	and $-32, %rsp
	mov %rbx, 8(%rsp)
	xor %ebx, %ebx
	sub %rdi, %rsp                 // => rbp+16 rbx=[rsp+8]
	and $-64, %rsp
	ud2                            // => rbp+16 rbx=lost
endfunction rounds_after_save
function rounds_after_distance
	and $31, %r11
	sub %r11, %rsp
	sub %rdi, %rsp                 // => rsp+8+r11
	and $-64, %rsp
	ud2                            // => none
endfunction rounds_after_distance

// Subtracting a preserved register does not lose it.
unit
function subtracts_rbx
	mov %rsp, %rax
	sub %rbx, %rsp
	ud2                            // => rax+8 rbx=same
endfunction subtracts_rbx

// A pointer to the arguments is no anchor, and nor is a copy beside a frame record.
unit
function stores_pointer
	mov %rsp, %rax
	and $-32, %rsp
	mov %rax, 8(%rsp)
	add $8, %rax
	mov %rax, 16(%rsp)
	xor %eax, %eax
	mov %rax, 16(%rsp)
	ud2                            // => [rsp+8]+8
endfunction stores_pointer
function copies_anchor
	lea 8(%rsp), %r10
	and $-32, %rsp
	push -8(%r10)
	push %rbp
	mov %rsp, %rbp
	push %r10
	push %r10
	sub %rdi, %rsp
	mov %r10, (%rsp)
	xor %r10d, %r10d
	mov %r10, -16(%rbp)
	ud2                            // => [rbp-8]
endfunction copies_anchor

// A stack probe leaves the size of the frame in rax.
unit
	push %rbx
	mov $4320, %eax
	call leaves_rcx_alone
	sub %rax, %rsp                 // => rsp+16
	call *%rsi                     // => rsp+4336
	add $4320, %rsp
	pop %rbx
	ret

// Any other call returns something else there.
unit
	push %rbx
	mov $16, %eax
	call *%rsi
	sub %rax, %rsp
	xor %eax, %eax
	ud2                            // => none
unit
	push %rbx
	mov $4320, %eax
	call *%rsi
	xor %ecx, %ecx
	sub %rax, %rsp
	xor %eax, %eax
	ud2                            // => none

// One function runs through padding into the next.
unit
function checks_size
	cmp %rdx, %rcx
endfunction checks_size
	nop                            // => rsp+8
	nop                            // => rsp+8
function copies
	ret
endfunction copies

// No function begins after this padding.
unit
function first_part
	push %rbx
endfunction first_part
	nop                            // => none
function second_part
	pop %rbx
	ret
endfunction second_part

// A subroutine overwrites what its caller has saved.
unit
function overwrites_rbx
	xor (%r15), %ebx
	sub $8, %rsp                   // => rsp+8 rbx=lost
	call *%rsi
	nop
	add $8, %rsp                   // => rsp+16 rbx=lost proven
	ret
endfunction overwrites_rbx

// So does one that is called through a pointer.
unit
	lea 8(%rdi), %r12              // => rsp+8 guessed
	ret                            // => rsp+8 r12=lost

// A preserve_none handler goes on to the next by a tail call.
unit
	.p2align 4
	add 8(%r12), %r13              // => rsp+8 guessed
	jmp *(%r12)
// This one shows its convention only after a call.
	.p2align 4
	push %rax
	call *%rsi
	jz 1f
	call *%rsi
1:	add %rax, %r15                 // => rsp+16
	pop %rax
	jmp *(%r12)                    // => rsp+8 r15=lost
	.p2align 4
	push %rax
	call *%rsi
	add %rax, %r15
	call *%rsi
	jz 1f                          // => rsp+16
	call *%rsi
1:	pop %rax
	jmp *(%r12)

// What looks like a handler is a computed goto, if it is not aligned as a function is.
unit
	.p2align 4
	ret
	add 8(%r12), %r13              // => none
	jmp *(%r12)

// So it is if its function has a switch, however it is aligned.
unit
	push %rbx
	jmp *(%rdx,%rax,8)
	.p2align 4
	add 8(%r12), %rbx              // => rsp+16
	jmp *(%r12)

// One function with its own convention follows another that does not return.
unit
	mov (%rdi), %rbx               // => rsp+8
	sub $8, %rsp
	call *%rsi                     // => rsp+16
	mov (%rdi), %rbx               // => rsp+8
	sub $8, %rsp
	call *%rsi                     // => rsp+16
	ud2

// To excuse a lost register takes a confirmation, and a switch or a call before it.
unit
	push %rbx
	jmp *(%rdx,%rax,8)
	mov (%rdi), %r12               // => none
	ud2
unit
	sub $8, %rsp
	call *%rsi
1:	ud2
	mov (%rdi), %rbx               // => none
	jmp 1b

// Or else the code of the frame on both sides.
unit
	push %rbx
	jz 1f
	jmp *(%rdx,%rax,8)
	mov (%rdi), %r12               // => rsp+16 guessed
	ud2
1:	pop %rbx
	ret

// An exception handler of OCaml's has less on the stack than the call that raises.
unit
	sub $8, %rsp
	push %r11
	push 16(%r14)
	call *%rsi
	add $24, %rsp
	ret
	mov (%rdi), %rbx               // => rsp+16 guessed
	add $8, %rsp
	ret

// OCaml preserves no register, which here only the cases of the switch show.
unit
	sub $24, %rsp
	call *%rsi
	jmp *(%rdx,%rax,8)
	mov (%rsi), %rbx               // => rsp+32 guessed
	call *%rsi
	add $24, %rsp
	ret

// Constants run into a function, which is decoded out of step.
unit
	.p2align 4
function before_constants
	ret
endfunction before_constants
	.long 0x6ed9eba1, 0x8f1bbcdc, 0xca62c1d6
	.byte 0x5b, 0x5b, 0x5b, 0xb8
	vzeroupper                     // => rsp+8
	mov %rsp, %rax
	push %rbx                      // => rsp+8
	push %rbp
	and $-64, %rsp                 // => rsp+24
	lea 1(%r8), %rbx               // => rax+8 rbx=-16
	lea -16(%rax), %rsp
	pop %rbp
	pop %rbx
	ret

// A leaf that constants run into is found by its alignment.
unit
	.p2align 4
	.fill 14, 1, 0xcc
	.byte 0x5b, 0xbb
	mov %esi, %eax                 // => rsp+8
	.rept 8
	mov %esi, %eax
	.endr
	ret

// A few aligned bytes that would return are no function.
unit
	.p2align 4
	.fill 14, 1, 0xcc
	.byte 0x5b, 0xbb
	mov %esi, %eax                 // => none
	mov %esi, %eax
	ret

// Nor are many, if their return is a part of another instruction.
unit
	.p2align 4
	.fill 14, 1, 0xcc
	.byte 0x5b, 0xbb
	mov %esi, %eax                 // => none
	.rept 8
	mov %esi, %eax
	.endr
	.byte 0xeb, 0x02               // jmp to the last byte of the next instruction
	mov %rax, %rbx
	ud2

// This one realigns its stack, and then computes for longer than a probe reads.
unit
	.p2align 4
	.fill 14, 1, 0xcc
	.byte 0x5b, 0xbb
	mov %rsp, %r10                 // => rsp+8
	and $-64, %rsp
	.rept 500
	inc %eax
	.endr
	mov %r10, %rsp
	ret

// This one's return is the target of a branch, and is settled before its start is found.
unit
	.p2align 4
	.fill 14, 1, 0xcc
	.byte 0x5b, 0xbb
	mov %esi, %eax                 // => rsp+8
	mov %esi, %eax
	jz 1f
	push %rbx
	.rept 500
	inc %ebx
	.endr
	pop %rbx
1:	ret

// Constants after a function decode as a jump into one of its instructions, from
// which they run on into the next, or cover its first byte.
unit
	push %rbx
	call *%rsi
	mov $0x90909090, %eax
1:	inc %eax                       // => rsp+16
	ud2
	jz 1b-2
	ret
unit
	push %rbx
	call *%rsi
	mov $0xb0909090, %eax
1:	mov %eax, %ebx                 // => rsp+16
	ud2
	jz 1b-1
	ret

// VIA's instructions have an operand byte.
unit
	push %rbx
	xcryptecb
	pop %rbx                       // => rsp+16
	ret

// Text before a function reads as a return, and as a branch into that function.
unit
	jz 1f-2
	ret
	sub $8, %rsp
	mov $0x90909090, %eax
1:	inc %eax                       // => rsp+16
	add $8, %rsp
	ret

// One byte of zero padding is no instruction, and does not swallow a push.
unit
	.p2align 4
	.fill 14, 1, 0xcc
	ret
	.byte 0
	push %rbx                      // => rsp+8 proven
	push %r12                      // => rsp+16
	pop %r12
	pop %rbx
	ret

// A function with its own convention is entered as soon as any other that is called.
// Else its blocks would be tried first, in the frame of the one before it.
linked_unit
	sub $8, %rsp
	call called_early
	ud2
called_early:
	sub $24, %rsp
	mov (%rdi), %rbx
	jz 1f
	call *%rsi
	jmp called_early+4
1:	call *%rsi                     // => rsp+32 proven
	ud2
	jmp called_early
	jmp 1b

// What follows a call shows the convention, and returns in no way that implies a state.
unit
	sub $8, %rsp
	jz 1f
	call *%rsi
2:	mov (%rdi), %rbx               // => rsp+16 guessed
	jz 2b
	call *%rsi
1:	ud2

// The end of the first case would imply a frame of its own, with rbx kept in rax, and
// hide the switch from the second.
unit
	sub $24, %rsp
	call *%rsi
1:	jmp *(%rdx,%rax,8)
	mov %rax, %rbx
	add $24, %rsp
	ret
	mov (%rsi), %rbx               // => rsp+32
	jmp 1b

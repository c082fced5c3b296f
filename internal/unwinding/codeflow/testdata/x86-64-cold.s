// Code that other units jump to. See listing_test.go for what the comments claim.
	.text
	.globl _start
_start:
	call die
	hlt

unit
die:
	sub $8, %rsp
	call *%rax
	ud2

// This function is sure of the state in which it jumps to its cold parts.
unit
	sub $72, %rsp
	jz alone
	js after_two_calls
	jc comes_back
	jp before_nowhere
	jo named_cold_part
	jl second_block
epilogue:
	add $72, %rsp
	ret

// These landing pads follow a function with a frame of 32 bytes, so that is the
// guess for them.
unit
	sub $24, %rsp
	call die
	ud2
	call *%rsi                     // => rsp+32 guessed
	jmp after_catch
// The epilogue that this one goes to refutes the guess.
	push %rax                      // => none
	push %rax
	call *%rsi
	add $16, %rsp
	jz 1f
1:	jmp epilogue

// No state is found for this jump.
unit
	mov (%rdi), %rbx               // => none
	jz after_landing_pad
	jl tail_called
	jg shared_handler
	js after_cold_part
	jc after_padding
	jo after_arguments
	js named_from_nowhere
	jmp from_nowhere

unit
	jz opens_frame
	ret

unit
alone:
	call die                       // => rsp+80 proven

unit
function named_cold_part
	call die                       // => rsp+80 proven
endfunction named_cold_part

unit
comes_back:
	push %rax                      // => rsp+80
	push %rax
	call *%rsi
	add $16, %rsp
	jmp epilogue

// A cold part has none of the state of the code before it, even if its own is unknown.
linked_unit
before_nowhere:
	call die
from_nowhere:
	call die                       // => none

// Nor is it taken for a function that ignores the ABI.
unit
function named_from_nowhere
	mov (%rdi), %rbx               // => none
	jmp *%rax
endfunction named_from_nowhere

// A catch handler jumps back to just after a call. The frame before the handler is
// another function's, and only its own function knows better.
linked_unit
	sub $24, %rsp
	call die
handler:
	call *%rsi
	call *%rsi
	jmp rejoin
linked_unit
	push %rbx
	call *%rsi
	call *%rsi
rejoin:
	call *%rdx                     // => rsp+16 proven
	ud2
	jmp handler

// In each of the rest, a cold part only happens to follow a noreturn call.

// The jump is a landing pad's, whose guess is its own function's frame.
linked_unit
	push %rbx
	call *%rsi
	call die
after_catch:
	call die                       // => rsp+32

// The jump's state is no guess.
linked_unit
	push %rbx
	call *%rsi
	call die
after_two_calls:
	call die                       // => rsp+80

// In these no state is known for the jump, as for a handler's. What precedes the
// cold part is itself jumped to.
linked_unit
opens_frame:
	push %rax
	call *%rsi
	call die
after_cold_part:
	call die                       // => none

// What precedes it has only a guess for its own state.
linked_unit
	push %rbx
	call *%rsi
	pop %rbx
	ret
	mov (%rdi), %rbx
	call die
after_landing_pad:
	call die                       // => none

// Padding lies between.
linked_unit
	push %rbx
	call *%rsi
	call die
	nop
after_padding:
	call die                       // => none

// The call has arguments on the stack.
linked_unit
	push %rbx
	call *%rsi
	sub $32, %rsp
	call die
after_arguments:
	call die                       // => none

// Among the handlers of an interpreter, one that another unit jumps to is one more.
linked_unit
	push %rbx
	jz 1f
	jmp *(%r14,%rbp,8)
shared_handler:
	mov (%rdi), %ebx               // => rsp+16
	jmp *(%r14,%rbp,8)
1:	pop %rbx
	ret

// A function that tells nothing is guessed to be one, if nothing is known of the jump to it.
linked_unit
tail_called:
	ud2                            // => rsp+8 guessed

// A cold part's symbol is on a block that only its other block leads to.
unit
function starts_with_shared_block
1:	ud2                            // => rsp+80
second_block:
	jmp 1b
endfunction starts_with_shared_block

// A unit that is asked for its jumps asks no other, and makes no guess for its own cold parts.
unit
	sub $56, %rsp
	jz first_hop
	add $56, %rsp
	ret
linked_unit
first_hop:
	.rept 400
	inc %eax
	.endr
	jmp second_hop                 // => rsp+64
linked_unit
second_hop:
	call die                       // => none

// The entries of a PLT push an index and jump to its head, which pushes again.
	.section .plt, "ax"
plt:
	push slots(%rip)               // => rsp+16
	jmp *slots+8(%rip)             // => rsp+24
	.rept 2
	jmp *slots+16(%rip)
	push $0
	jmp plt
	.endr
// A symbol on an entry does not part it from the head.
function stub
	jmp *slots+16(%rip)            // => rsp+8
	push $0                        // => rsp+8
	jmp plt                        // => rsp+16
endfunction stub

	.data
slots:
	.quad 0, 0, 0

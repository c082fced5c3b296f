// Switches, interpreters and thunks. See listing_test.go for what the comments claim.
	.text
	.globl _start
_start:
	hlt

unit
return_thunk:
	call 2f
1:	pause
	lfence
	jmp 1b
2:	lea 8(%rsp), %rsp
	ret
indirect_thunk:
	call 2f
1:	pause
	lfence
	jmp 1b
2:	mov %rax, (%rsp)
	ret

// A jump to these thunks is a return, or a tail call through a pointer.
unit
function returns_by_thunk
	lea (%rdi,%rsi), %rax          // => rsp+8 proven
	jmp return_thunk
endfunction returns_by_thunk
function jumps_by_thunk
	mov (%rdi), %rax               // => rsp+8 proven
	jmp indirect_thunk
endfunction jumps_by_thunk

// The default of this switch is unreachable, and so lies where the next function does.
unit
	push %rbx
	cmp $4, %edi
	ja 1f
	jmp *(%rdx,%rax,8)
	pop %rbx                       // => rsp+16
	ret
1:	push %rbp                      // => rsp+8
	call *%rsi                     // => rsp+16
	pop %rbp
	ret

// What refuted the function's entry does not refute each case that leads to it.
unit
	push %rbx
	mov $1, %ecx
1:	jz 2f
	jmp *(%rdx,%rax,8)
	xor %ecx, %ecx                 // => rsp+16
	jmp 1b
2:	.byte 0x06

// The switch of a leaf follows a function that has one too. Its case has no frame.
unit
	push %rbx
	jmp *(%rdx,%rax,8)
	pop %rbx
	ret
	.p2align 4
	movzbl (%rdi), %eax            // => rsp+8
	jmp *(%rdx,%rax,8)
	mov $1, %eax
	jmp *(%rsi)

// The target of a switch is spilled across a call, which makes no thunk of what follows.
unit
	sub $24, %rsp
	call *%rsi
	mov $6, %ecx                   // => rsp+32
	jmp *8(%rsp)

// An interpreter's handlers come before its entry, and after another function.
.macro handler
	mov (%rbx), %ebp
	add $4, %rbx
	jmp *(%r14,%rbp,8)
.endm
unit
	push %rbx
	call *%rsi
	pop %rbx
	ret
	handler                        // => rsp+64 guessed
	.rept 7
	handler
	.endr
	push %rbx
	push %rbp
	sub $40, %rsp
	call *%rsi
	handler

// With no entry in sight, a handler is not taken for a landing pad.
unit
	push %rbx
	push %rbp
	push %rax
	call *%rsi
	ud2
	handler                        // => none

// GCC makes no frame to call a leaf that it knows, however long that is.
unit
long_leaf:
	.rept 500
	inc %eax
	.endr
	ret
unit
	xor %ecx, %ecx                 // => rsp+8
	call long_leaf
	mov $32, %eax
	ret

// GCC need not align the stack for a callee that it knows. That makes the first call
// tell nothing, and the push after it look like a prologue.
unit
	push %rbp                      // => rsp+8
	push %rbx
	mov %rdi, %rbp
	mov %rsi, %rbx
	call *%rsi                     // => rsp+24
	push %rbx                      // => rsp+24
	call *%rsi                     // => rsp+32
	add $8, %rsp
	pop %rbx
	pop %rbp
	jmp *%rax

// A function that loses its balance does not spoil the one that it jumps to.
unit
1:	push %rbx                      // => rsp+8
	call *%rsi                     // => rsp+16
	pop %rbx
	ret
	push %rbx
	jz 1b
	call *%rsi
	ud2

// ISA-L calls a leaf that fills in a pointer, and falls into the function that jumps through it.
unit
function before_dispatch
	ret
endfunction before_dispatch
	call long_leaf                 // => rsp+8
function dispatches
	jmp *(%rdi)
endfunction dispatches

// A handler that enters compiled code passes for a function with a switch. That guess
// does not outweigh the dispatch of the next handler.
unit
	push %rbx
	push %rbp
	sub $40, %rsp
	call *%rsi
	handler
	.rept 7
	handler
	.endr
	ret
	push %rbx
	push %rbp
	jmp *%rax
	handler                        // => rsp+64

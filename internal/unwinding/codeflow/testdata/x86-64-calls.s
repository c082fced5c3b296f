// Whether control goes on after a call. See listing_test.go for what the comments claim.
	.text
	.globl _start
_start:
	call *%rax
	hlt

unit
die:
	sub $8, %rsp
	call *%rax
	ud2
unit
leaf:
	ret

// A block that is jumped to follows a noreturn call that was made with more on the stack.
unit
	push %rbx
	jz 1f
	sub $16, %rsp
	call die                       // => rsp+32
1:	mov %rax, %rbx                 // => rsp+16
	pop %rbx
	ret

// Padding follows a noreturn call, and then a function that shows no sign of being one.
unit
	push %rbx
	call die
	nop
	inc %eax                       // => rsp+8 guessed
	ud2

// Padding also aligns a loop after a call that returns.
unit
	push %rbx
	call *%rsi
	nop
1:	inc %eax                       // => rsp+16 proven
	jmp 1b

// A landing pad follows a noreturn call, whose arguments are no part of its frame.
unit
	push %rbx
	call *%rsi
	push %rax
	push %rax
	call die                       // => rsp+32
	mov %rax, %rbx                 // => rsp+16
	call *%rdx
	ud2

// A thunk follows a noreturn call.
unit
	push %rax
	call die
	jmp *8(%rdi)                   // => rsp+8

// Within one function, the same code is a computed goto.
unit
function interpreter
	push %rbx
	call *%rsi
	jmp *8(%rdi)                   // => rsp+16 proven
endfunction interpreter

// Each of these is known for a function by its prologue alone.
unit
	push %rax
	call die
	push %rbp                      // => rsp+8
	mov %rsp, %rbp
	ud2
unit
	push %rax
	call die
	push %rbx                      // => rsp+8
	jmp *(%rdx,%rax,8)
unit
	push %rbx
	call die
	push %rbx                      // => rsp+8
	.rept 400
	imul %rax, %rbx
	.endr
	pop %rbx
	ret

// An alloca is no prologue.
unit
	push %rbp
	mov %rsp, %rbp
	call *%rsi                     // => rbp+16
	sub %rax, %rsp                 // => rbp+16
	call *%rsi
	leave
	ret

// GCC makes no frame to call a leaf that it knows.
unit
	call leaf                      // => rsp+8 proven
	inc %eax
	ret

// Other calls with no frame are a cold part's, and a function follows.
unit
	sub $40, %rsp
	jz calls_with_no_frame
	add $40, %rsp
	ret
unit
calls_with_no_frame:
	call die                       // => rsp+48
	inc %eax                       // => rsp+8
	ret

// A case ends in a call, and runs on into code that is settled.
unit
	push %rbx
	jz 1f
	jmp *(%rdx,%rax,8)
	call *%rsi                     // => rsp+16 proven
1:	mov %rax, %rbx
	pop %rbx
	ret

// One function's last block follows another's noreturn call, at the same depth.
unit
	push %rbx
	jz 1f
	call *%rsi
	pop %rbx
	ret
	push %rax
	call die
1:	call die                       // => rsp+16 rbx=-16

// Cases share a noreturn call, and each pushes its arguments.
unit
	push %rbx
	call *%rsi
	jmp *(%rdx,%rax,8)
	push %rax
	push %rcx
1:	call die                       // => rsp+32
	mov $1, %ebx                   // => rsp+16
	pop %rbx
	ret
	push %rdx
	push %rcx
	jmp 1b

// The pushes of a prologue are no arguments, so a state is inferred past the call.
unit
	push %rbx                      // => rsp+16
	push %rbp
	call *%rsi
	pop %rbp
	pop %rbx
	add $8, %rsp
	ret

// Arguments may be dropped after a jump.
unit
	push %rbx
	call *%rsi
	push %rax
	push %rax
	call *%rsi
	jmp 1f                         // => rsp+32 proven
	ud2
1:	add $16, %rsp
	jmp *(%rdx,%rax,8)

// Running on into code that only the same trial has reached confirms nothing.
unit
	push %rbx
	jmp *(%rdx,%rax,8)
	jz 1f                          // => rsp+16 guessed
	call *%rsi
1:	mov (%rdi), %rbx
	ud2

// An interpreter's handler follows a noreturn call that has arguments on the stack.
unit
function handlers
	push %rbx
	call *%rsi
	jz 1f
	jmp *(%rdx,%rax,8)
1:	sub $16, %rsp
	call die
	jmp *8(%rdi)                   // => rsp+16
endfunction handlers

// A late save, into a frame that is already there, is no prologue.
unit
	sub $24, %rsp
	call *%rsi
	mov %rbp, 16(%rsp)             // => rsp+32 proven
	lea 16(%rsp), %rbp
	ud2

// A function may follow a call whose own state is unknown.
unit
	mov (%rdi), %r12
	call die                       // => none
	inc %eax                       // => rsp+8
	ret

// Without a clone before it, a call and a trap are not the start of a thread.
unit
	push %rbx
	jz 1f
	pop %rbx
	ret
1:	call die                       // => rsp+16
	ud2

// What begins like a thunk is none if another of its paths loses a register.
unit
	push %rbx
	call *%rsi
	jz 1f                          // => rsp+16 proven
	jmp *%rax
1:	mov (%rdi), %rbx
	ud2

// A wrapper of clone is known for a function by the parent's path, and not the thread's.
unit
	push %rbx
	call die
	mov $56, %eax                  // => rsp+8
	syscall
	test %eax, %eax
	jnz 1f
	call *%r9                      // => outermost
	hlt
1:	ret

// A call with arguments on the stack is taken to return in the end, if nothing else
// explains the code after it.
unit
	push %rbx
	call *%rsi
	call *%rsi
	sub $16, %rsp
	call *%rsi
1:	mov (%rdi), %rbx               // => rsp+32
	jmp 1b

// The end of a symbol, or the start of a table's entry, shows that a call does not return.
unit
function dies
	push %rbx
	call die
endfunction dies
	inc %eax                       // => rsp+8
	ud2
unit
	push %rbx
	call die
	.cfi_startproc
	inc %eax                       // => rsp+8
	ud2
	.cfi_endproc

// A new process that only exits is still in its parent's frame.
unit
	push %rbx
	call *%rsi
	mov $56, %eax
	syscall
	jnz 1f
	mov $60, %eax                  // => rsp+16
	syscall
1:	pop %rbx
	ret

// A call that returns to settled code of its own frame takes away what only a jump had.
unit
	push %rbx
	mov $32, %eax
	jz 1f
	call *%rsi
1:	sub %rax, %rsp                 // => rsp+16
	xor %eax, %eax
	ud2                            // => none

// With no padding after it, a call is believed to return though nothing confirms that.
unit
	push %rax
	call *%rsi
	xor %eax, %eax                 // => rsp+16 proven
	ud2

// So it is with padding, if a symbol says that the function goes on.
unit
function goes_on_after_padding
	push %rbx
	sub $16, %rsp
	call *%rsi
	call *%rsi
	add $16, %rsp
	call *%rsi
	nop
	mov %rax, %rbx                 // => rsp+16 proven
	ud2
endfunction goes_on_after_padding

// A case follows a call with arguments, and goes to the next without dropping them.
unit
	push %rbx
	call *%rsi
	jmp *(%rdx,%rax,8)
	push %rax
	push %rcx
	call *%rsi
	mov %rax, %rbx                 // => rsp+16
	jmp *(%rdx,%rax,8)

// Nor are they dropped by an epilogue that lies beyond another call that may not return.
unit
	push %rbx
	call *%rsi
	jmp *(%rdx,%rax,8)
	push %rax
	push %rcx
	call *%rsi
	mov %rax, %rbx                 // => rsp+16
	call *%rsi
	nop
	pop %rbx
	jmp *%rax

// Two cold parts come before their functions in one unit, each ending in a call that
// does not return.
unit
1:	call *%rsi
2:	mov %rax, %rdi                 // => rsp+32
	call *%rsi
	ud2
	push %rbx
	jz 1b
	call *%rsi
	pop %rbx
	ret
	sub $24, %rsp
	call *%rsi
	jz 3f
	add $24, %rsp
	ret
3:	jmp 2b

// With no file, the start-up code is known by what it does.
unit
	xor %ebp, %ebp
	pop %rsi
	and $-16, %rsp
	push %rax
	push %rsp
	call *%rbx                     // generated => outermost
	hlt

// The end of a main that never returns is not a part of the start-up code after it.
unit
	sub $24, %rsp
	push %rax
	push %rax
	call *%rsi
	pop %rdi                       // generated => rsp+48
	pop %r8
	call *%rdx                     // generated => rsp+32
	xor %ebp, %ebp
	pop %rsi
	and $-16, %rsp
	push %rax
	push %rsp
	call *%rbx                     // generated => outermost
	hlt

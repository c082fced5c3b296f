// Which state is taken for code that nothing is seen to reach. See listing_test.go
// for what the comments claim.
	.text
	.globl _start
_start:
	call restores_registers
	call called_amid_frame
	call called_without_frame
	call unsized
	hlt

unit
ordinary:
	push %rbx
	call *%rsi
	pop %rbx
	ret
unit
thunk:
	jmp *8(%rdi)
unit
called_without_frame:
	call *%rsi
	ud2

// What is called is a function, even if it loses registers as longjmp does.
unit
restores_registers:
	mov (%rdi), %rbx               // => rsp+8 proven
	jmp *%rdx

// That outweighs the frame around it, which the code after its call seems to confirm.
linked_unit
	push %rbx
	call *%rsi
	jz 1f
	pop %rbx
	ret
called_amid_frame:
	call *%rdx                     // => rsp+8
1:	mov %rax, %rbx                 // => rsp+16
	ud2

// A symbol makes a function of code that tells nothing for a long way.
unit
function long_leaf
	.rept 400
	inc %eax
	.endr
	mov %rdi, %rbx                 // => rsp+8 rbx=same
	ret
endfunction long_leaf

// Such a function is entered at once, or its handlers would pass for thunks.
unit
function threaded
	push %rbx
	jmp *%rax
	mov (%rdi), %rax               // => rsp+16
	jmp *%rax
endfunction threaded

// A thunk follows a function that has no switch.
unit
	push %rbx
	call *%rsi
	pop %rbx
	ret
	jmp *8(%rdi)                   // => rsp+8 proven

// Amid a function that has one, the same code is a case.
unit
	push %rbx
	jz 1f
	jmp *(%rdx,%rax,8)
	jmp *8(%rdi)                   // => rsp+16
1:	call *%rsi
	pop %rbx
	ret

// So it is if the switch is found only later in the round.
unit
	push %rbx
	call *%rsi
	jmp 1f
	jmp *8(%rdi)                   // => rsp+16
1:	call *%rsi
	nop
2:	jz 2b
	jmp *(%rdx,%rax,8)

// A case that is a switch itself does not pass for a leaf's tail call.
unit
	push %rbx
	jmp *(%rdx,%rax,8)
	jmp *(%rdx,%rcx,8)             // => rsp+16

// A case is confirmed by joining settled code, or by a tail call. Their pushed
// arguments keep the state from being inferred.
linked_unit
	push %rbx
	call *%rsi
	jz 1f
	jmp *(%rdx,%rax,8)
	push %rax                      // => rsp+16 proven
	push %rax
	call *%rsi
	add $16, %rsp
	jmp 1f
	push %rax                      // => rsp+16 proven
	push %rax
	call *%rsi
	add $16, %rsp
	jmp 1f
	push %rax                      // => rsp+16 proven
	push %rax
	call *%rsi
	add $16, %rsp
	pop %rbx
	jmp thunk
	push %rax                      // => rsp+16 proven
	push %rax
	call *%rsi
	add $16, %rsp
	pop %rbx
	jmp ordinary
	push %rax                      // => rsp+16 proven
	push %rax
	call *%rsi
	add $16, %rsp
	pop %rbx
	jmp called_without_frame
1:	call *%rsi
	pop %rbx
	ret

// A block gets its state from the landing pad that jumps to it, and not by a guess of its own.
unit
	push %rbx
	call *%rsi
	pop %rbx
	ret
1:	inc %eax                       // => rsp+16
	ud2
	mov %rax, %rbx
	jmp 1b

// Code that tells nothing is taken for a new function.
unit
	push %rbx
	call *%rsi
	pop %rbx
	ret
	inc %eax                       // => rsp+8 guessed
	ud2

// It is not if a symbol says that the function goes on.
unit
function traps
	push %rbx
	call *%rsi
	pop %rbx
	ret
	inc %eax                       // => rsp+16 guessed
	ud2
endfunction traps

// A function that makes its frame on one path has blocks that run without it.
unit
function shrink_wrapped
	jz 1f
	push %rbx
	jmp *(%rdx,%rax,8)
1:	ud2
	inc %eax                       // => rsp+8
	jmp 1b
endfunction shrink_wrapped

// A landing pad gets the state of most of the calls.
unit
	push %rbx
	sub $16, %rsp
	call *%rsi
	add $16, %rsp
	call *%rsi
	call *%rsi
	pop %rbx
	ret
	mov %rax, %rbx                 // => rsp+16
	ud2

// A switch's state goes before that of any number of calls.
unit
	push %rbx
	sub $16, %rsp
	call *%rsi
	call *%rsi
	add $16, %rsp
	jmp *(%rdx,%rax,8)
	mov %rax, %rbx                 // => rsp+16
	ud2

// A case is not assumed to find the constants that one path to its switch had.
unit
	push %rbx
	mov $32, %ebx
	jmp *(%rdx,%rax,8)
	sub %rbx, %rsp                 // => rsp+16
	xor %ebx, %ebx
	mov %rax, %rbx                 // => none
	ud2

// A frame is not carried past the start of another function.
unit
	push %rbx
	call *%rsi
	pop %rbx
	ret
	ret
	mov %rax, %rbx                 // => none
	ud2

// A guess is refuted by losing a register, by bytes that are no instruction, and by
// entering a function with the frame still there.
unit
	push %rbx
	call *%rsi
	pop %rbx
	ret
	mov %rax, %r12                 // => none
	jmp *%rdx
	inc %eax                       // => none
	.byte 0x06
	push %rax                      // => none
	pop %rbx
	pop %rbx
	push %rbx
	push %rbx
	jmp ordinary

// It is not refuted by a return from another stack, as in swapcontext.
unit
	push %rbx
	jmp *(%rdx,%rax,8)
	mov (%rdi), %rsp               // => rsp+16
	ret

// No state is inferred from a jump that is not shown to be a tail call.
unit
	pop %rbx                       // => none
	jmp called_without_frame
unit
	pop %rbx                       // => none
	jmp *(%rdx,%rax,8)

// Nor is one inferred past a call with pushed arguments, which may not return.
unit
	push %rax                      // => none
	push %rax
	call *%rsi
	add $32, %rsp
	pop %rbx
	ret

// A symbol makes a function of a thunk too, whatever its other paths do much later.
unit
function dispatches
	jz 1f
	jmp *%rax                      // => rsp+8 proven
1:	.rept 400
	inc %eax
	.endr
	mov (%rdi), %rbx
	ret
endfunction dispatches

// What has a symbol and is called is entered before its blocks can pass for thunks.
unit
function unsized
	mov (%rdi), %rbx
	sub $8, %rsp
	jmp 1f
1:	jmp *%rax                      // => rsp+16

// A loop is tried even if the code that falls into it has no state.
unit
	pop %rbx                       // => none
	pop %rbx
	mov (%rdi), %rsp
1:	dec %eax                       // => rsp+8
	jnz 1b
	ret

// A jump through a pointer confirms an entry only if the frame is gone.
unit
	sub $8, %rsp                   // => rsp+8 guessed
	jmp *%rax

// vfork pops its return address, and may return by a jump.
unit
	pop %rdi                       // => rsp+8 proven
	syscall                        // => rsp+0 ra=rdi
	jmp *%rdi

// The state of a jump to a cold part is not one for a landing pad.
unit
	push %rbx
	sub $16, %rsp
	jz called_without_frame
	js called_without_frame
	add $16, %rsp
	call *%rsi
	pop %rbx
	ret
	mov (%rdi), %rbx               // => rsp+16
	ud2

// A function may run on into the next.
unit
function sets_argument
	mov $1, %esi                   // => rsp+8
endfunction sets_argument
	ret

// A return with a balanced stack does not confirm a state if a register is not restored.
unit
	push %rbx
	jmp *(%rdx,%rax,8)
	mov (%rdi), %rbx               // => rsp+16 guessed
	add $8, %rsp
	ret

// A noreturn function is followed by the cold part of a later one.
unit
1:	push %rbx                      // => rsp+8
	push %rbp
	push %rax
	call *%rsi                     // => rsp+32
2:	mov $6, %edi                   // => rsp+16
	call 1b                        // => rsp+16
	ud2
3:	push %rbx                      // => rsp+8
	test %edi, %edi
	jz 2b
	pop %rbx
	ret
	sub $8, %rsp
	call 3b
	add $8, %rsp
	ret

// After "=>" stands the rule before that instruction: see listing_test.go.
	.text
	.globl _start
_start:
	xor %ebp, %ebp                 // => outermost
	and $-16, %rsp                 // => outermost
	call pushes_then_dies          // => outermost
	call with_landing_pad
	call with_cold_part
	call jumps_back
	hlt                            // => outermost

die:
	sub $8, %rsp                   // => rsp+8
	call *%rax                     // => rsp+16
// Nothing names this function or parts it from the call before.
	push %rbx                      // => rsp+8 rbx=same
	mov %rdi, %rbx                 // => rsp+16 rbx=-16
	call *%rsi
	pop %rbx                       // => rsp+16 rbx=-16
	ret                            // => rsp+8 rbx=same

// A case follows a call that has arguments on the stack and never returns.
pushes_then_dies:
	push %rbx
	call *%rsi
	jmp *(%rdx,%rax,8)             // => rsp+16
	push %rax                      // => rsp+16
	push %rcx                      // => rsp+24
	call die                       // => rsp+32
	mov $1, %ebx                   // => rsp+16
	call *%rsi                     // => rsp+16
	pop %rbx                       // => rsp+16
	ret                            // => rsp+8

with_landing_pad:
	push %rbp
	push %rbx
	sub $24, %rsp
	call *%rsi
	add $24, %rsp
	pop %rbx
	pop %rbp
	ret
	mov %rax, %rbx                 // => rsp+48 rbp=-16 rbx=-24
	call die                       // => rsp+48

with_cold_part:
	sub $72, %rsp
	test %edi, %edi
	jz cold
	add $72, %rsp
	ret

// Once the stack pointer is another frame's, nothing is known.
jumps_back:
	mov 8(%rdi), %rdx              // => rsp+8
	mov (%rdi), %rsp
	xor %eax, %eax                 // => none
	jmp *%rdx                      // => none

// A new thread calls its function and exits.
	xor %eax, %eax                 // => rsp+8
	mov $56, %al
	syscall
	test %eax, %eax
	jnz 1f
	xor %ebp, %ebp                 // => outermost
	pop %rdi                       // => outermost
	call *%r9                      // => outermost
	mov %eax, %edi
	xor %eax, %eax
	mov $60, %al
	syscall                        // => outermost
	hlt
1:	ret                            // => rsp+8

// A new process goes on with its parent's stack.
	push %rbx                      // => rsp+8
	mov $56, %eax
	syscall
	test %eax, %eax
	jnz 1f
	call *%r9                      // => rsp+16
1:	pop %rbx
	ret

// It never returns, so only the dropping of arguments shows that its calls do.
	.p2align 4
function endless
	sub $24, %rsp
	call foreign
	push %rax
	push %rax
	call foreign
	pop %rdx                       // => rsp+48
	pop %rcx
	push %rsi                      // => rsp+32
	push %rsi
	call foreign
	mov %rax, (%rsp)               // => rsp+48
	call foreign
	add $16, %rsp                  // => rsp+48
	call die                       // => rsp+32
endfunction endless
	.p2align 4

// x86asm gives each of these a wrong length.
	endbr64                        // => rsp+8
	push %r12
	adcx %rax, %r12                // => rsp+16 r12=-16
	pop %r12
	vzeroupper                     // => rsp+8
	ret                            // => rsp+8

// It does not keep to the ABI, but a symbol says that it is a function.
function foreign
	mov (%rdi), %rbx               // => rsp+8 rbx=same
	push %rbx                      // => rsp+8 rbx=lost
	pop %r12                       // => rsp+16
	ret $16                        // => rsp+8
endfunction foreign

	.section .cold, "ax"
	sub $8, %rsp
	call die
cold:
	call die                       // => rsp+80

// What single instructions do to a frame. See listing_test.go for what the comments claim.
	.text
	.globl _start
// The start-up code's rule ends with its section, however short that is.
_start:
	call *%rax
	hlt                            // => outermost

// GCC realigns a frame of variable size through r10, and then keeps the way back
// only in memory.
unit
	lea 8(%rsp), %r10              // => rsp+8
	and $-32, %rsp
	push -8(%r10)                  // => r10+0
	push %rbp
	mov %rsp, %rbp
	push %r10
	push %rbx
	sub %rax, %rsp
	call *%rsi
	mov %rax, %rbx                 // => [rbp-8] rbp=[rbp+0] rbx=[rbp-16]
	lea -16(%rbp), %rsp
	pop %rbx
	pop %r10
	pop %rbp                       // => r10+0
	lea -8(%r10), %rsp             // => r10+0 rbp=same
	ret                            // => rsp+8

// A large frame is probed a page at a time, until the stack pointer meets a limit.
unit
	lea -0x4000(%rsp), %r11
1:	sub $0x1000, %rsp
	orq $0, (%rsp)                 // => r11+16392
	cmp %r11, %rsp
	jne 1b
	sub $8, %rsp                   // => rsp+16392
	call *%rsi
	add $0x4008, %rsp              // => rsp+16400
	ret

// A leaf saves in the red zone. The register is preferred while it holds the
// value, as a sample may lack the bytes below the stack pointer.
unit
	mov %rbx, -16(%rsp)
	push %rax                      // => rsp+8 rbx=same
	pop %rax
	mov %rdi, %rbx
	mov -16(%rsp), %rbx            // => rsp+8 rbx=-24
	ret

// A slot no longer holds a register once it is overwritten or popped.
unit
	push %rbx
	mov %rdi, (%rsp)               // => rsp+16 rbx=-16
	pop %rax                       // => rsp+16 rbx=same
	push %rbx
	pop %rbx
	sub $8, %rsp
	call *%rsi                     // => rsp+16 rbx=same
	add $8, %rsp
	ret

// Two ways into one instruction differ by an alloca, and agree on the frame pointer.
unit
	push %rbp
	mov %rsp, %rbp
	jz 1f
	sub $64, %rsp
1:	call *%rsi                     // => rbp+16 rbp=-16
	leave
	ret

// Whatever came before, a return finds its address on top of the stack.
unit
function switches_stacks
	push %rbx
	call *%rsi
	mov (%rdi), %rsp
	pop %rbx                       // => none
	ret                            // => rsp+8
endfunction switches_stacks

// Nops at the start of a function look like padding before it.
unit
	ret
	nop                            // => rsp+8
	push %rbx
	call *%rsi
	pop %rbx
	ret
	int3                           // => none
	ret

// The lazy resolver is entered with two words pushed, as only its exit shows.
unit
	push %rbx                      // => rsp+24
	mov %rsp, %rbx                 // => rsp+32
	and $-64, %rsp
	call *%rsi                     // => rbx+32 rbx=-32
	mov %rax, %r11
	mov %rbx, %rsp
	mov (%rsp), %rbx
	add $24, %rsp
	jmp *%r11                      // => rsp+8

// A piece of a function whose start is out of sight: its epilogue tells its frame.
unit
	mov %rax, %rbx                 // => rsp+48 rbx=-16
	call *%rsi
	add $32, %rsp
	pop %rbx
	jmp switches_stacks            // => rsp+8

// V8's built-in functions lose preserved registers and pop their arguments. Where
// one has made a frame record, that is used.
unit
function builtin
	push %rbp
	mov %rsp, %rbp
	mov (%rdi), %rbx
	push %rbx
	call *%rsi                     // => rbp+16 rbp=-16 rbx=lost
	mov %rbp, %rsp                 // => rbp+16 rbp=-16
	pop %rbp
	ret $8
endfunction builtin

// In a JIT's function a case of a switch would pass for a function, were it not
// known where the function begins.
unit
function compiled
	push %rbp                      // generated => rsp+8
	mov %rsp, %rbp
	jmp *(%rdx,%rax,8)
	push %rax                      // generated => rbp+16
	call *%rsi
	leave
	ret
endfunction compiled

// A JIT's code that nothing is seen to reach is not taken to have no frame.
function compiled_leaf
	ret
	inc %eax                       // generated => none
	ud2
endfunction compiled_leaf

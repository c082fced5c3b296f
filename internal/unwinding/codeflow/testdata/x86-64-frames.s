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

// Two ways into one instruction of a case differ by an alloca, and agree on the
// frame pointer.
unit
	push %rbp
	mov %rsp, %rbp
	jmp *(%rdx,%rax,8)
	jz 1f                          // => rbp+16
	sub $64, %rsp
1:	call *%rsi                     // => rbp+16 rbp=-16
	ud2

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

// A JIT's code that tells nothing is not taken to have no frame.
function compiled_leaf
	inc %eax                       // generated => none
	ud2
endfunction compiled_leaf

// Under the ABI, the end of this built-in function passes for another function.
unit
function builtin_that_traps
	push %rbp
	mov %rsp, %rbp
	mov (%rdi), %rbx
	call *%rsi
	nop
	inc %eax                       // => rbp+16 rbp=-16 rbx=lost
	ud2
endfunction builtin_that_traps

// The paths round a probing loop agree on the limit alone, which does not refute a case.
unit
	push %rbx
	jmp *(%rdx,%rax,8)
	lea -0x4000(%rsp), %r11        // => rsp+16
1:	sub $0x1000, %rsp
	cmp %rsp, %r11
	jne 1b
	mov (%rdi), %rbx               // => rsp+16400
	ud2

// Assembly that realigns its stack keeps the old stack pointer in a slot.
unit
	mov %rsp, %rax
	and $-32, %rsp
	push %rax
	call *%rsi
	mov (%rsp), %rsp               // => [rsp+0]+8
	ret

// After a second realignment, a slot in the first realigned part cannot be found from rsp.
unit
	push %rbp
	mov %rsp, %rbp
	and $-16, %rsp
	push %rbx
	mov %rdi, %rbx
	and $-64, %rsp                 // => rbp+16 rbx=[rsp+0]
	call *%rsi                     // => rbp+16 rbx=lost
	ud2

// The first copy of a register is its save, and a later one is an argument.
unit
	push %rbx
	sub $8, %rsp
	push %rbx
	call *%rsi                     // => rsp+32 rbx=-16
	ud2

// A register that only one path has saved is not in its slot.
unit
	sub $24, %rsp
	jz 2f
	mov %rbx, (%rsp)
1:	call *%rsi                     // => rsp+32 rbx=same
	add $24, %rsp
	ret
2:	jmp 1b

// Nor is the stack pointer known if one path has lost it.
unit
	push %rbx
	call *%rsi
	jz 1f
	sub %rax, %rsp
1:	mov (%rdi), %rbx               // => none
	ud2

// Comparisons that are no probing loop's say nothing of the stack pointer.
unit
function checks_stack
	lea -64(%rsp), %r11
	cmp %r11, %rsp
	jb 1f
	cmp %rdi, %rsp                 // => rsp+8 rbx=same
	je 1f
	cmp %r11, %rbx                 // => rsp+8 rbx=same
	jne 1f
	inc %eax                       // => rsp+8 rbx=same
1:	ret
endfunction checks_stack

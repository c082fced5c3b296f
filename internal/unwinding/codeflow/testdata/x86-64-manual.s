// The worked listing of docs/analysis.md. See listing_test.go for what the comments claim.
	.text
	.globl _start
_start:
	call *%rax
	ud2

unit
	push %rbx                      // => rsp+8
	mov %rdi, %rbx                 // => rsp+16 rbx=-16
	call *%rsi                     // => rsp+16 rbx=-16
	jmp *(%rdx,%rax,8)             // => rsp+16 rbx=-16
	mov %rbx, %rax                 // => rsp+16 rbx=-16 proven
	pop %rbx                       // => rsp+16 rbx=-16
	ret                            // => rsp+8 rbx=same
	mov (%rbx), %rbx               // => rsp+16 rbx=-16 guessed
	call *%rcx                     // => rsp+16 rbx=-16
	sub $24, %rsp                  // => rsp+8 proven
	call *%rsi                     // => rsp+32
	add $24, %rsp                  // => rsp+32
	ret                            // => rsp+8

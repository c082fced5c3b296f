// Tables as compilers and people write them, weighed by how closely they follow the
// code. See listing_test.go for what the comments claim.
	.text
	.globl _start
_start:
	call constants
	hlt

// GCC's -Oz loads a constant by push and pop, schedules other instructions between
// the two, and describes neither.
function constants
	.cfi_startproc
	push %rbx                      // cfi => believed
	.cfi_def_cfa_offset 16
	.cfi_offset rbx, -16
	push $3                        // cfi => believed
	mov %rdi, %rbx                 // cfi => contradicted corrected rsp+24
	.rept 8
	inc %rdx
	.endr
	pop %rsi                       // cfi => contradicted corrected rsp+24
	push $5                        // cfi => believed
	pop %rcx                       // cfi => contradicted corrected rsp+24
	call *%rax                     // cfi => believed
	inc %eax                       // cfi => believed
	pop %rbx                       // cfi => believed
	.cfi_def_cfa_offset 8
	ret                            // cfi => believed
	.cfi_endproc
endfunction constants

function leaf_constant
	.cfi_startproc
	.rept 3
	inc %rdx
	.endr
	push $1
	inc %rdx                       // cfi => contradicted corrected rsp+16
	inc %rdx
	inc %rdx
	pop %rax
	ret
	.cfi_endproc
endfunction leaf_constant

// Inline assembly that the compiler cannot see into.
function reads_flags
	.cfi_startproc
	sub $8, %rsp
	.cfi_def_cfa_offset 16
	pushf
	pop %rdi                       // cfi => contradicted corrected rsp+24
	call *%rax
	add $8, %rsp
	.cfi_def_cfa_offset 8
	ret
	.cfi_endproc
endfunction reads_flags

// Assembly with an empty entry, which opens its frame at once or only later.
function opens_at_once
	.cfi_startproc
	inc %eax
	push %rbx
	inc %eax                       // cfi => contradicted corrected rsp+16
	inc %eax
	inc %eax
	pop %rbx
	ret
	.cfi_endproc
endfunction opens_at_once

function opens_later
	.cfi_startproc
	inc %eax                       // cfi => believed
	inc %eax
	inc %eax
	sub $24, %rsp
	call *%rax                     // calling => contradicted corrected rsp+32
	add $24, %rsp
	ret
	.cfi_endproc
endfunction opens_later

// GCC makes no frame to call a leaf that it knows.
function calls_leaf
	.cfi_startproc
	call leaf_constant             // calling => believed
	ret
	.cfi_endproc
endfunction calls_leaf

// GCC's realigned frame goes on finding the saved rbp through rbp, once that is restored.
function realigned
	.cfi_startproc
	lea 8(%rsp), %r10
	.cfi_def_cfa r10, 0
	and $-64, %rsp
	push -8(%r10)
	push %rbp
	mov %rsp, %rbp
	.cfi_escape 0x10, 6, 2, 0x76, 0 // rbp is at 0(%rbp)
	push %r10                      // cfi => implausible kept
	.cfi_escape 0x0f, 3, 0x76, 0x78, 0x06 // the CFA is at -8(%rbp)
	sub $40, %rsp                  // cfi => believed
	call *%rax
	mov -8(%rbp), %r10
	.cfi_def_cfa r10, 0
	leave                          // cfi => implausible kept
	lea -8(%r10), %rsp             // cfi => implausible corrected r10+0
	.cfi_def_cfa rsp, 8
	ret                            // cfi => implausible corrected rsp+8
	.cfi_endproc
endfunction realigned

// One rule for all of an interpreter, with no symbols. It is right in the handlers.
	.cfi_startproc
	.cfi_def_cfa_offset 48
	.cfi_offset rbp, -16
	.cfi_offset rbx, -24
handler:
	mov (%rbx), %eax               // cfi => believed
	add $4, %rbx
	inc %ecx
	jmp *(%rbp,%rax,8)
	inc %ecx                       // cfi => believed
	inc %ecx
	call *%rsi                     // calling => believed
	add $24, %rsp
	pop %rbx                       // cfi => contradicted corrected rsp+24
	pop %rbp
	ret
	push %rbp                      // cfi => contradicted corrected rsp+8
	push %rbx                      // cfi => contradicted corrected rsp+16
	sub $24, %rsp                  // cfi => contradicted corrected rsp+24
	mov %rdi, %rbx                 // cfi => believed
	jmp handler
	lea 1(%rdi), %rax              // cfi => contradicted corrected rsp+8
	.rept 20
	add %rax, %rax
	.endr
	ret
	lea 1(%rdi), %rax              // cfi => contradicted corrected rsp+8
	.rept 100
	add %rax, %rax
	.endr
	ret
	.cfi_endproc

// A cold part has one rule too, and rightly. Its way back is no tail call.
function hot
	.cfi_startproc
	push %rbx
	.cfi_def_cfa_offset 16
	.cfi_offset rbx, -16
	jz hot.cold
1:	pop %rbx
	.cfi_def_cfa_offset 8
	ret
	.cfi_endproc
endfunction hot

function hot.cold
	.cfi_startproc
	.cfi_def_cfa_offset 16
	.cfi_offset rbx, -16
	inc %eax                       // cfi => believed
	jmp 1b
	.cfi_endproc
endfunction hot.cold

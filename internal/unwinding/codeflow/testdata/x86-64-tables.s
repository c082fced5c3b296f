// Unwind tables that are right, and tables that the code disproves. See
// listing_test.go for what the comments claim.
	.text
	.globl _start
function _start
	xor %ebp, %ebp                 // table rsp+8 => contradicted corrected
	call plain                     // table outermost => believed kept
	hlt
endfunction _start

function plain
	push %rbx                      // table rsp+8 => believed kept
	mov %rdi, %rbx                 // table rsp+16 rbx=-16 => believed kept
	call *%rsi                     // table outermost => believed kept
	pop %rbx                       // table rsp+16 rbx=-16 => believed kept
	ret                            // table rsp+8 => believed kept
endfunction plain

// Assembly that pushes, and whose table does not say so.
function undescribed
	push %rbx
	mov %rax, (%rdi)               // table rsp+8 => believed corrected
	mov %rax, (%rsi)
	mov %rdi, %rbx                 // table rsp+16 => contradicted kept
	mov %rdi, %rbx                 // table rsp+16 rbx=same => contradicted kept
	mov %rax, (%rdi)               // table rsp+16 rbx=-24 => believed corrected
	mov %rax, (%rsi)               // table rsp+16 ra=0 => implausible corrected
	mov %rax, (%rdx)               // table rsp+16 ra=rdi => implausible kept
	pop %rbx                       // table rsp+8 rbx=-16 => contradicted corrected
	ret                            // table rsp+16 => contradicted corrected
endfunction undescribed

// The code ahead is followed through jumps and past branches, but not far.
function jumps
	sub $24, %rsp
	jz 2f                          // table rsp+16 => believed corrected
	jmp 1f                         // table rsp+16 => contradicted corrected
	ud2
2:	jz 2b                          // table rsp+16 => contradicted corrected
1:	add $24, %rsp
	ret
endfunction jumps

// A jump through a pointer is a tail call if it follows a pop or reads one fixed
// slot. Any other may be a switch, which keeps the frame.
function tail_calls
	push %rbx
	jz 1f
	jmp *%rax                      // table rsp+16 rbx=-16 => believed kept
1:	js 2f
	pop %rbx                       // table rsp+24 rbx=-16 => contradicted corrected
	jmp *%rax
2:	pop %rbx                       // table rsp+16 rbx=-16 => believed kept
	jmp *8(%rdi)                   // table rsp+16 => contradicted corrected
endfunction tail_calls

// Rules that no compiler writes are left alone by the quick checks.
function realigns
	lea 8(%rsp), %r10
	and $-32, %rsp                 // table r10+0 ra=0 => believed kept
	lea -8(%r10), %rsp             // table r10+8 => believed corrected
	ret
endfunction realigns

function frame_pointer
	push %rbp
	mov %rsp, %rbp                 // table rbp+16 rbp=-16 => contradicted corrected
	sub %rax, %rsp                 // table rbp+16 rbp=-16 => believed kept
	call *%rsi                     // table rsp+16 rbp=-16 => believed kept
	leave                          // table rbp+32 rbp=-16 => contradicted corrected
	ret
endfunction frame_pointer

// A landing pad's frame is a guess, which is too weak to overrule a table.
function landing_pad
	push %rbx
	call *%rsi
	pop %rbx
	ret
	mov %rax, %rbx                 // => rsp+16
	call *%rdx                     // table rsp+32 rbx=-16 => believed kept
endfunction landing_pad

// So is the rule for code that does not keep to the ABI.
function foreign
	mov (%rdi), %rbx
	push %rbx
	call *%rsi                     // table rsp+32 => believed kept
	pop %r12                       // => rsp+16
	ret
endfunction foreign

// To pop more than the table allows contradicts it at once, however far off the return is.
function pops_early
	sub $24, %rsp
	add $24, %rsp                  // table rsp+8 => contradicted corrected
	inc %eax
	inc %eax
	ret
endfunction pops_early

// Where the analysis has no rule, the table stands.
function loses_stack
	mov (%rdi), %rsp
	inc %eax                       // table rsp+8 => believed kept
	ud2
endfunction loses_stack

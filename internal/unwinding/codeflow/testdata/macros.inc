// Macros for the listings. See listing_test.go for what their comments claim.

// unit begins a section of its own, which is analysed apart from the code before it.
.macro unit
	.section .unit\@, "ax"
.endm

// function and endfunction give the code between them a symbol. No other label is kept.
.macro function name
	.type \name, %function
\name:
.endm

.macro endfunction name
	.size \name, . - \name
.endm

// linked_unit begins a unit for which the file's calls and jumps are looked up, as
// they are for most real code. A small unit does without if it makes sense alone,
// so this one starts with an endless loop.
.macro linked_unit
	unit
#if defined(__x86_64__)
	jmp .
#elif defined(__aarch64__)
	b .
#else
	j .
#endif
.endm

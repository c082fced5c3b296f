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

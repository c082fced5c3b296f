/* Start-up code, and the handler that reports the fixture's fault: its registers,
 * its trail and its stacks, as words on standard output. With any argument the
 * fixture dumps core instead. */
#include "fixture.h"

volatile word trail[16], depth;
int *volatile nowhere;

static word *stack_top;
static char alternate[64 << 10] __attribute__((aligned(4096)));
extern char __ehdr_start[];

#ifdef TABLES
#define CFI(directive) directive "\n"
#else
#define CFI(directive)
#endif

__asm__(".text\n.globl _start\n.type _start, %function\n_start:\n" CFI(".cfi_startproc")
#if defined(__x86_64__)
	CFI(".cfi_undefined rip") "xor %ebp, %ebp\nmov %rsp, %rdi\ncall prepare\ncall main\nhlt\n"
#elif defined(__aarch64__)
	CFI(".cfi_undefined x30") "mov x29, #0\nmov x30, #0\nmov x0, sp\nbl prepare\nbl main\nbrk #0\n"
#else
	CFI(".cfi_undefined ra") "li s0, 0\nmv a0, sp\ncall prepare\ncall main\nebreak\n"
#endif
	CFI(".cfi_endproc") ".size _start, . - _start\n");

#if defined(__x86_64__)
/* x86-64 has no trampoline but the program's own. */
void restorer(void);
__asm__(".text\n.globl restorer\n.type restorer, %function\nrestorer:\nmov $15, %rax\nsyscall\n.size restorer, . - restorer\n");
#endif

void handle(int signal, void (*handler)(int, void *, word *), word flags)
{
	enum { SA_SIGINFO = 4, SA_RESTORER = 0x04000000 };
	word result, action[4];
	action[0] = (word)handler;
	action[1] = flags | SA_SIGINFO;
	action[2] = action[3] = 0;
#if defined(__x86_64__)
	action[1] |= SA_RESTORER;
	action[2] = (word)restorer;
#endif
	SYSCALL(result, SYS_SIGACTION, signal, action, 0, 8);
}

/* Writes the address and size of some memory, and then its bytes. */
KEEP static void put(word address, word size)
{
	word result, header[2] = { address, size };
	SYSCALL(result, SYS_WRITE, 1, header, sizeof header, 0);
	SYSCALL(result, SYS_WRITE, 1, address, size, 0);
}

static void report(int signal, void *info, word *context)
{
	word result, sp = context[UC_SP], alternate_top = (word)alternate + sizeof alternate;
	put((word)__ehdr_start, 0);
	put((word)(context + UC_FIRST), UC_COUNT * 8);
	put((word)trail, depth * 8);
#if defined(__x86_64__)
	sp -= 128; /* the red zone */
#endif
	if (sp - (word)alternate < sizeof alternate) {
		put(sp, alternate_top - sp);
		sp = (word)stack_top - 512; /* more than the frames that were interrupted */
	}
	put(sp, (word)stack_top - sp);
	for (word i = 0; i < depth; i++)
		if (trail[i] - (word)__ehdr_start > 1 << 16) /* a trampoline of the emulator's */
			put(trail[i], 8);
	SYSCALL(result, SYS_EXIT, 0, 0, 0, 0);
}

KEEP void prepare(word *sp)
{
	word result, stack[3];
	stack[0] = (word)alternate;
	stack[1] = 0;
	stack[2] = sizeof alternate;
	SYSCALL(result, SYS_SIGALTSTACK, stack, 0, 0, 0);
	stack_top = sp;
	if (sp[0] == 1) /* argc */
		handle(SIGSEGV, report, SA_ONSTACK);
}

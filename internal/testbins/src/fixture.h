/* What the fixtures share. Each function notes its own return address, so the
 * true stack is known without any unwinder. */

/* Nothing relocates a fixture, so nothing may go through a GOT. */
#pragma GCC visibility push(hidden)

typedef unsigned long word;

#define KEEP __attribute__((noinline, used))
#define FOLD static inline __attribute__((always_inline))

extern volatile word trail[16], depth; /* code addresses, outermost first */
#define NOTE(address) (trail[depth++] = (word)(address))
#define ENTER() NOTE(__builtin_return_address(0))

extern int *volatile nowhere;

enum { SIGILL = 4, SIGUSR1 = 10, SIGSEGV = 11, SA_ONSTACK = 0x08000000 };

/* Installs a handler, whose third argument holds the interrupted registers. */
void handle(int signal, void (*handler)(int, void *, word *), word flags);

/* Where the registers are in struct ucontext, in words. */
#if defined(__x86_64__)
enum { UC_FIRST = 5, UC_COUNT = 17, UC_PC = 21, UC_SP = 20 };
enum { SYS_WRITE = 1, SYS_SIGACTION = 13, SYS_GETPID = 39, SYS_KILL = 62, SYS_SIGALTSTACK = 131, SYS_EXIT = 231 };
#define ILLEGAL() __asm__ volatile("ud2" ::: "memory")
#define SYSCALL(result, number, a, b, c, d) do { \
	register word r10 __asm__("r10") = (word)(d); \
	__asm__ volatile("syscall; nop" : "=a"(result) : "0"((word)(number)), "D"((word)(a)), "S"((word)(b)), "d"((word)(c)), "r"(r10) \
		: "rcx", "r11", "memory"); \
} while (0)
#else
enum { SYS_WRITE = 64, SYS_SIGACTION = 134, SYS_GETPID = 172, SYS_KILL = 129, SYS_SIGALTSTACK = 132, SYS_EXIT = 94 };
#if defined(__aarch64__)
enum { UC_FIRST = 23, UC_COUNT = 33, UC_PC = 55, UC_SP = 54 };
#define ILLEGAL() __asm__ volatile("udf #0" ::: "memory")
#define TRAP "svc #0"
#define NUMBER "x8"
#define ARGUMENT(n) "x" #n
#else
enum { UC_FIRST = 22, UC_COUNT = 32, UC_PC = 22, UC_SP = 24 };
#define ILLEGAL() __asm__ volatile("unimp" ::: "memory")
#define TRAP "ecall"
#define NUMBER "a7"
#define ARGUMENT(n) "a" #n
#endif
/* The nop keeps the instruction that a signal interrupts on the line of the call. */
#define SYSCALL(result, number, a, b, c, d) do { \
	register word n __asm__(NUMBER) = (number); \
	register word a0 __asm__(ARGUMENT(0)) = (word)(a), a1 __asm__(ARGUMENT(1)) = (word)(b); \
	register word a2 __asm__(ARGUMENT(2)) = (word)(c), a3 __asm__(ARGUMENT(3)) = (word)(d); \
	__asm__ volatile(TRAP "; nop" : "+r"(a0) : "r"(n), "r"(a1), "r"(a2), "r"(a3) : "memory"); \
	result = a0; \
} while (0)
#endif

/* A mark is four bytes that a test finds in the code, which is never run. The
 * line that has it is its place. A comment "calls NAME" is the place of the call
 * by which NAME is inlined. */
#define MARK(n) __asm__ volatile("nop; .byte 0xf1, 0xe7, 0xd3, " #n ::: "memory")
#define KEEP __attribute__((noinline, used))
#define FOLD static inline __attribute__((always_inline))
extern volatile int sink;

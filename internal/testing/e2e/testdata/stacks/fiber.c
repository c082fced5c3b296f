/* Crashes in a fiber or, with AT_EXIT, once the fiber has returned to its root. */
#include <stdlib.h>
#include <ucontext.h>
#define KEEP __attribute__((noinline))
int *volatile nowhere;
volatile int sink;
static ucontext_t home, away;
KEEP void fault(void) { *nowhere = 1; }
KEEP void fiber(void) {
#ifdef AT_EXIT
	atexit(fault);
#else
	fault();
#endif
	sink++;
}
int main(void) {
	getcontext(&away);
	away.uc_stack.ss_size = 1 << 16;
	away.uc_stack.ss_sp = malloc(away.uc_stack.ss_size);
	makecontext(&away, fiber, 0);
	return swapcontext(&home, &away);
}

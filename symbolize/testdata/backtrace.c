// A crash handler prints the stack in both of glibc's ways.
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

volatile int sink;

static void handler(int signal) {
	void *pcs[32];
	int n = backtrace(pcs, 32); // @handler
	backtrace_symbols_fd(pcs, n, 1);
	char **lines = backtrace_symbols(pcs, n);
	for (int i = 0; i < n; i++)
		dprintf(1, "%s\n", lines[i]);
	_exit(0);
}

__attribute__((noipa)) int *nothing(void) { return 0; }

// The fault is at the instruction after a call, so only the frame before it says that
// its address is no return address.
__attribute__((noipa)) static int fault(void) {
	int *p = nothing();
	return *p; } // @fault

static inline __attribute__((always_inline)) void inlined(void) {
	fault(); // @inlined
	sink++;
}

__attribute__((noipa)) void exported(void) {
	inlined(); // @exported
	sink++;
}

int main(void) {
	signal(SIGSEGV, handler);
	exported(); // @main
	return 1;
}

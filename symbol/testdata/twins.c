#include "mark.h"

volatile int sink;

KEEP void twin_a(void) { sink = 0x1234; }
KEEP void twin_b(void) { sink = 0x1234; }

KEEP void target(int n) { sink = n; }

/* Clang merges the two calls into one that has no line. */
KEEP void chooser(int n)
{
	if (n > 2) {
		sink = 1;
		target(7);
	} else {
		__asm__ volatile("pause");
		target(7);
	}
	MARK(30);
}

int main(int argc, char **argv)
{
	twin_a();
	twin_b();
	chooser(argc);
	return 0;
}

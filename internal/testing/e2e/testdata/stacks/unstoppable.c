/* Waits in vfork, where no signal but a fatal one wakes it, until its input ends. */
#include <unistd.h>
#define KEEP __attribute__((noinline))
KEEP int spawn(void) {
	if (vfork() == 0) {
		char c;
		write(1, "ready\n", 6);
		while (read(0, &c, 1) == 1)
			;
		_exit(0);
	}
	return write(1, "resumed\n", 8) != 8;
}
int main(void) { return spawn(); }

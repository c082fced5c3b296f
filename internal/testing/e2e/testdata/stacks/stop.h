#include <stdlib.h>
#include <unistd.h>

int *volatile nowhere;

// stop crashes or, if WAIT is set, says "ready" and waits.
__attribute__((noinline)) int stop(void) {
	if (getenv("WAIT") && write(1, "ready\n", 6))
		for (;;) pause();
	return *nowhere;
}

/* Calls itself back through a library, and there waits, or with an argument spins. */
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

int relay(int (*callback)(int), int n);

volatile int sink;

/* A leaf needs no frame, whatever the flags. */
KEEP int spin(int n)
{
	for (long i = 0; i < 10000000; i++)
		sink += n;
	return sink;
}

KEEP int inner(int n)
{
	/* It spins by CPU time, to give as many samples on a fast or a busy machine. */
	if (n > 1) {
		for (clock_t end = clock() + CLOCKS_PER_SEC * 3 / 10; clock() < end;)
			spin(n);
		return 1;
	}
	if (write(1, "ready\n", 6) < 0)
		return 1;
	return sleep(600) + 2;
}

KEEP int callback(int n) { return inner(n) + 3; }

KEEP int outer(int n) { return relay(callback, n) + 4; }

int main(int argc, char **argv)
{
	sink = outer(argc);
	return 0;
}

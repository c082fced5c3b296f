// A program to profile, which spends time and memory in an inlined call.
#include <stdlib.h>
#include <time.h>

volatile long sink;
void *volatile kept;

static inline __attribute__((always_inline)) void inlined(void) {
	kept = malloc(1 << 20);
	for (long i = 0; i < 5000000; i++)
		sink += i * i;
}

__attribute__((noinline)) void hot(void) {
	inlined(); // @hot
	sink++;
}

int main(void) {
	do
		hot();
	while (clock() < CLOCKS_PER_SEC / 5);
	return 0;
}

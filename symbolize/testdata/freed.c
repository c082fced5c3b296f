// AddressSanitizer reports a use after free, with three stacks.
#include <stdlib.h>

static inline __attribute__((always_inline)) int peek(volatile int *p) { return *p; } // @peek

__attribute__((noinline)) int stale(int *p) { return peek(p); } // @stale

int main(void) {
	int *p = malloc(4);
	free(p);
	return stale(p) + 1;
}

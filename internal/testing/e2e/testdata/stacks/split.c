/* With -fsplit-stack each call of grow gets a stack of its own. Those in the heap lie
   below the first, and each above the one before. */
#include <stddef.h>
#define KEEP __attribute__((noinline))
int *volatile nowhere;
static char arena[32 << 20] __attribute__((aligned(4096)));
static size_t used;
__attribute__((no_split_stack)) void *__wrap_mmap(void *addr, size_t size) {
	used += size;
	return arena + used - size;
}
KEEP int grow(int n) {
	volatile char room[1 << 20];
	room[0] = n;
	if (n == 0) *nowhere = 1;
	else room[1] = grow(n - 1);
	return room[0];
}
int main(int argc, char **argv) { return grow(argc + 1) + 1; }

// Prints the addresses of a function of its own and of a page for generated code,
// and then waits for the end of its input.
#include <stdio.h>
#include <sys/mman.h>

void its_own(void) {}

int main(void) {
	void *code = mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	printf("%lx %lx\n", (unsigned long)its_own, (unsigned long)code);
	fflush(stdout);
	while (getchar() != EOF) {
	}
	return 0;
}

/* Calls through code that exists only in memory. */
#include <string.h>
#include <sys/mman.h>
#define KEEP __attribute__((noinline))
int *volatile nowhere;
KEEP int fault(void) { *nowhere = 1; return 1; }
KEEP int outer(void) {
	/* push %rbp; mov %rsp,%rbp; sub $48,%rsp; call *%rdi; leave; ret */
	static const char code[] = "\x55\x48\x89\xe5\x48\x83\xec\x30\xff\xd7\xc9\xc3";
	void *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(page, code, sizeof code);
	return ((int (*)(int (*)(void)))page)(fault) + 2;
}
int main(void) { return outer() + 1; }

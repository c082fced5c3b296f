// With PLUGIN defined this is a library. Otherwise it is a program that maps that
// library from FILE at OFFSET, and calls it.
#ifdef PLUGIN
__attribute__((noinline)) static int plugin_inner(int (*f)(void)) { return f() + 1; }
int plugin_entry(int (*f)(void)) { return plugin_inner(f) * 3; }
#else
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "stop.h"

int main(int argc, char **argv) {
	int fd = open(argv[1], O_RDONLY);
	long at = atol(argv[2]);
	Elf64_Ehdr *e = mmap(0, 4096, PROT_READ, MAP_PRIVATE, fd, at);
	Elf64_Phdr *p = (Elf64_Phdr *)((char *)e + e->e_phoff);
	while (p->p_type != PT_LOAD || !(p->p_flags & PF_X)) p++;
	char *code = mmap(0, p->p_filesz, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, at + p->p_offset);
	return ((int (*)(void *))(code + e->e_entry - p->p_vaddr))(stop) + 1;
}
#endif

// Lays an anonymous copy over its own code, as a program does to run on huge pages.
#define _GNU_SOURCE
#include <link.h>
#include <string.h>
#include <sys/mman.h>

#include "stop.h"

static int move_text(struct dl_phdr_info *info, size_t size, void *unused) {
	for (const ElfW(Phdr) *p = info->dlpi_phdr; p < info->dlpi_phdr + info->dlpi_phnum; p++) {
		if (p->p_type != PT_LOAD || !(p->p_flags & PF_X)) continue;
		uintptr_t start = (info->dlpi_addr + p->p_vaddr) & -4096;
		size_t n = (info->dlpi_addr + p->p_vaddr + p->p_memsz - start + 4095) & -4096;
		char *copy = mmap(0, n, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		memcpy(copy, (void *)start, n);
		mremap(copy, n, n, MREMAP_MAYMOVE | MREMAP_FIXED, start);
	}
	return 1; // only the first module, which is the program
}

int main(void) {
	dl_iterate_phdr(move_text, 0);
	return stop() + 1;
}

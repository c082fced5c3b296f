// A small runtime for x86-64. It generates a function, describes it as its first
// argument says, and calls stop through it.
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "stop.h"

// Like a JVM's interpreter, it makes up a return address that follows no call.
static const unsigned char code[] = {
	0x55,                               // push %rbp
	0x48, 0x89, 0xe5,                   // mov %rsp, %rbp
	0x48, 0x8d, 0x05, 0x0b, 0, 0, 0,    // lea 1f(%rip), %rax
	0x50,                               // push %rax
	0xff, 0xe7,                         // jmp *%rdi
	0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90,
	0x5d,                               // 1: pop %rbp
	0xc3,                               // ret
};

// That one leads to this one.
static const unsigned char inner[] = {
	0x55,                   // push %rbp
	0x48, 0x89, 0xe5,       // mov %rsp, %rbp
	0xff, 0xd6,             // call *%rsi
	0x5d,                   // pop %rbp
	0xc3,                   // ret
};

static void log_function(int fd, const char *name, void *at, const void *bytes, size_t size) {
	struct { uint32_t id, size; uint64_t time; uint32_t pid, tid; uint64_t vma, addr, length, index; } load =
		{0, sizeof load + strlen(name) + 1 + size, 1, getpid(), getpid(), (uintptr_t)at, (uintptr_t)at, size, 1};
	write(fd, &load, sizeof load);
	write(fd, name, strlen(name) + 1);
	write(fd, bytes, size);
}

int main(int argc, char **argv) {
	char path[64], *at = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(at, code, sizeof code);
	memcpy(at + 64, inner, sizeof inner);
	if (!strcmp(argv[1], "map")) {
		sprintf(path, "%s/perf-%d.map", getenv("WAIT") ? "/tmp" : ".", getpid());
		FILE *map = fopen(path, "w");
		fprintf(map, "%p %zx interpreter\n%p %zx compiled\n", at, sizeof code, at + 64, sizeof inner);
		fclose(map);
	}
	if (!strcmp(argv[1], "dump")) {
		sprintf(path, "jit-%d.dump", getpid());
		int fd = open(path, O_CREAT | O_RDWR, 0644);
		struct { uint32_t magic, version, size, machine, pad, pid; uint64_t time, flags; } head =
			{0x4a695444, 1, sizeof head, EM_X86_64, 0, getpid()};
		write(fd, &head, sizeof head);
		mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
		log_function(fd, "interpreter", at, code, sizeof code);
		// What has replaced this one is not yet in the log.
		log_function(fd, "stale", at + 64, "\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc", 8);
	}
	((void (*)(void *, void *))at)(at + 64, stop);
	return 1;
}

// Each call in main reaches a leaf through another shape of tail calls. The program prints
// its mappings of code, and then where each leaf is and where it returns to.
#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif

volatile int sink, no;
const char *label;
#define REPORT(self) printf("leaf %s %p %p\n", label, (void *)self, __builtin_return_address(0))

APART int leaf(int x) { REPORT(leaf); return x + sink; }

APART int second(int x) { sink = 2; return leaf(x * 3); }
static inline __attribute__((always_inline)) int wrapped(int x) { sink = 3; return second(x + 1); }
APART int first(int x) { sink = 1; return wrapped(x); }

APART int joined(int x) { sink = 4; return leaf(x + 4); }
APART int left(int x) { sink = 5; return joined(x + 5); }
APART int right(int x) { sink = 6; return joined(x + 6); }
APART int choose(int x) { if (no) return left(x); return right(x + 1); }
APART int before_fork(int x) { sink = 7; return choose(x + 7); }

int pong(int);
APART int ping(int x) { sink = 8; return pong(x - 1); }
APART int pong(int x) { if (x > 0) return ping(x); return leaf(x + 9); }

int (*volatile pointer)(int) = leaf;
APART int not_taken(int x) { sink = 10; return leaf(x + 10); }
APART int by_pointer(int x) { if (no) return not_taken(x); return pointer(x + 1); }
APART int before_pointer(int x) { sink = 11; return by_pointer(x + 11); }

APART int dead_end(int x) { sink = 12; return x; }
APART int taken(int x) { if (no) return dead_end(x); return leaf(x + 12); }

int in_library(int), to_twin(int);
APART int back(int x) { sink = 13; return leaf(x + 13); }
APART int to_library(int x) { sink = 14; return in_library(x + 14); }
// The library has a static function of this name.
APART int twin(int x) { sink = 15; return second(x + 15); }

APART __attribute__((cold)) int rare(int x) { sink = 16; return x; }
APART int split(int x) { if (no) { rare(x); sink = 17; } return leaf(x + 17); }

static int print_mappings(struct dl_phdr_info *info, size_t size, void *program) {
	for (int i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *p = &info->dlpi_phdr[i];
		if (p->p_type == PT_LOAD && (p->p_flags & PF_X))
			printf("map %s %#lx %#lx %#lx\n", *info->dlpi_name ? info->dlpi_name : (char *)program,
			       info->dlpi_addr + p->p_vaddr, p->p_memsz, p->p_offset);
	}
	return 0;
}

int main(int argc, char **argv) {
	dl_iterate_phdr(print_mappings, argv[0]);
	label = "direct", sink = leaf(argc);
	label = "plain", sink = first(argc);
	label = "fork", sink = before_fork(argc);
	label = "cycle", sink = ping(argc + 3);
	label = "pointer", sink = before_pointer(argc);
	label = "called-by-pointer", pointer = first, sink = pointer(argc);
	label = "dead-end", sink = taken(argc);
	label = "library", sink = to_library(argc);
	label = "static", sink = to_twin(argc);
	label = "cold", sink = split(argc);
	return 0;
}

// LLVM's JIT compiles and runs this. Only its tables can unwind middle, whose frame
// has a size that the code does not show.
#include "stop.h"

static inline int folded(void) { return stop() * 3; }

__attribute__((noinline)) int middle(void) {
	__asm__ volatile("mov %%rsp, %%rbx; .cfi_def_cfa_register %%rbx; sub (%0), %%rsp" : : "r"(&(long){64}) : "rbx", "memory");
	int result = folded();
	__asm__ volatile("ud2");
	return result;
}

int main(void) { return middle() + 1; }

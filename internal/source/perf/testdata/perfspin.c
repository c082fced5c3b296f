// Spins in a function called NAME for the CPU milliseconds of its argument, in
// its own code, the vDSO and the kernel. With JIT, it also runs generated code
// that it lists in a perf map.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static void (*generated)(void);

__attribute__((noinline)) void NAME(long milliseconds) {
  struct timespec now;
  for (clock_t end = clock() + milliseconds * 1000; clock() < end;) {
    for (volatile int i = 0; i < 200; i++) {}
    for (int i = 0; i < 20; i++) clock_gettime(CLOCK_MONOTONIC, &now);
    if (generated) generated();
  }
}

#ifdef JIT
static void generate(void) {
  // push %rbp; mov %rsp,%rbp; mov $0x1000000,%ecx; 1: dec %ecx; jnz 1b; pop %rbp; ret
  static const char code[] = "\x55\x48\x89\xe5\xb9\x00\x00\x00\x01\xff\xc9\x75\xfc\x5d\xc3";
  void *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  generated = memcpy(page, code, sizeof code);
  char path[64];
  sprintf(path, "/tmp/perf-%d.map", getpid());
  FILE *map = fopen(path, "w");
  fprintf(map, "%lx %zx generated\n", (unsigned long)page, sizeof code);
  fclose(map);
  puts("ready");
  fflush(stdout);
}
#endif

int main(int argc, char **argv) {
#ifdef JIT
  generate();
#endif
  NAME(atol(argv[1]));
  return 0;
}

// The library of chains.c, whose functions jump back into the program.
extern volatile int sink;
int back(int), leaf(int);

int in_library(int x) { sink = 20; return back(x + 20); }

static __attribute__((noinline)) int twin(int x) { sink = 21; return leaf(x + 21); }
int to_twin(int x) { sink = 22; return twin(x + 22); }

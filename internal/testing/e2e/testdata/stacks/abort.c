#include <stdlib.h>
#define KEEP __attribute__((noinline))
KEEP int give_up(int n) { if (n) abort(); return n; }
KEEP int outer(int n) { return give_up(n) + 2; }
int main(int argc, char **argv) { return outer(argc) + 1; }

// The crash is in the C library's strlen, which is an ifunc, after two tail calls.
#include <string.h>

volatile long sink;
const char *volatile bad;

__attribute__((noinline)) size_t second(int x) {
	sink = x;
	return strlen(bad);
}

__attribute__((noinline)) size_t third(int x) { return second(sink * x); }

// Either of its jumps leads to second, so its frame has no line.
__attribute__((noinline)) size_t first(int x) {
	if (x > 9)
		return third(x);
	return second(x + 1);
}

int main(int argc, char **argv) {
	sink = first(argc);
	return 0;
}

/* Waits for its input to end in a function that the compiler's flags name. */
#include <sys/prctl.h>
#include <unistd.h>
__attribute__((noinline)) int NAME(void) {
	char c;
	write(1, "ready\n", 6);
	return read(0, &c, 1) + 1;
}
int main(int argc, char **argv) {
	prctl(PR_SET_DUMPABLE, argc == 1);
	return NAME() - 1;
}

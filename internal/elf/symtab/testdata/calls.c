/* Calls through each kind of PLT stub: lazy, bound at once because the address
 * is taken too, and to an IFUNC of the program's own. */
#include <string.h>
#include <unistd.h>

static int one(void) { return 1; }
static void *pick(void) { return one; }
int chosen(void) __attribute__((ifunc("pick")));

void *volatile taken;

int main(int argc, char **argv)
{
	taken = getgid;
	return getppid() + getuid() + getgid() + chosen() + strlen(argv[argc - 1]);
}

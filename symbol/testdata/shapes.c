#include "mark.h"

volatile int sink;
__attribute__((cold, noinline)) void rare(void) { sink++; }

KEEP void split(int n)
{
	if (n == 7) {
		rare();
		MARK(20);
	}
	MARK(21);
}

static __attribute__((noinline)) void cloned(int unused, int n)
{
	MARK(22);
	sink = n;
}

KEEP static void __impl_open(void)
{
	MARK(23);
}
void public_open(void) __attribute__((alias("__impl_open")));

KEEP void defined(void)
{
	MARK(24);
}
void also(void) __attribute__((alias("defined")));

KEEP void host(int n)
{
	KEEP void nested(void)
	{
		MARK(25);
	}
	nested();
	MARK(26);
}

int main(int argc, char **argv)
{
	cloned(1, argc);
	return 0;
}

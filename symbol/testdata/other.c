#include "mark.h"

FOLD void helper(int n)
{
	MARK(7);
	if (__builtin_expect(n, 0))
		sink = n;
}

void other(void)
{
	MARK(6);
	helper(sink); // calls helper
}

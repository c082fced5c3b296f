#include "mark.h"

FOLD void innermost(void)
{
	MARK(3);
}

FOLD void from_header(int n)
{
	MARK(2);
	innermost(); // calls innermost
	if (__builtin_expect(n > 9, 0))
		sink = n * n;
}

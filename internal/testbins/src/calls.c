/* Plain calls, two of them inlined, that end in a fault. A comment "frame: NAME"
 * marks the line that the stack shows for NAME; they stand innermost first. */
#include "fixture.h"

KEEP int fault(int n)
{
	ENTER();
	*(volatile int *)nowhere = n; /* frame: fault */
	return n;
}

FOLD int scale(int n)
{
	return fault(n + 1) * 3; /* frame: scale inlined */
}

FOLD int check(int n)
{
	return scale(n) - 2; /* frame: check inlined */
}

KEEP int middle(int n)
{
	ENTER();
	volatile char pad[72];
	pad[0] = n;
	return check(n) + pad[0]; /* frame: middle */
}

KEEP int outer(int n)
{
	ENTER();
	volatile char pad[200];
	pad[0] = n;
	return middle(n) + pad[0]; /* frame: outer */
}

KEEP int main(void)
{
	ENTER();
	return outer(1) + 1; /* frame: main */
}

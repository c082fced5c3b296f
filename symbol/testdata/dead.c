#include "mark.h"

/* The linker drops this, and leaves its ranges over the start of the program. */
void discarded(void)
{
	__asm__ volatile(".fill 20000, 1, 0");
}

void survivor(void)
{
	MARK(10);
}

/* A fault in a signal handler that interrupted another, which runs on an
 * alternate stack. See calls.c for the comments; "-" is a signal trampoline. */
#include "fixture.h"

KEEP int fault(int n)
{
	ENTER();
	*(volatile int *)nowhere = n; /* frame: fault */
	return n;
}

FOLD int record(int n)
{
	return fault(n + 1) * 3; /* frame: record inlined */
}

KEEP void on_user(int signal, void *info, word *context)
{
	NOTE(context[UC_PC]);
	ENTER();
	volatile int result = record(signal); /* frame: on_user */
}
/* frame: - */

KEEP int notify(void)
{
	ENTER();
	word pid, result;
	SYSCALL(pid, SYS_GETPID, 0, 0, 0, 0);
	SYSCALL(result, SYS_KILL, pid, SIGUSR1, 0, 0); /* frame: notify */
	return result;
}

KEEP void on_illegal(int signal, void *info, word *context)
{
	NOTE(context[UC_PC]);
	ENTER();
	volatile int result = notify(); /* frame: on_illegal */
}
/* frame: - */

KEEP int illegal(int n)
{
	ENTER();
	volatile char pad[40];
	pad[0] = n;
	ILLEGAL(); /* frame: illegal */
	return pad[0];
}

KEEP int main(void)
{
	ENTER();
	handle(SIGILL, on_illegal, SA_ONSTACK);
	handle(SIGUSR1, on_user, 0);
	return illegal(1) + 1; /* frame: main */
}

/* A program whose calls can be counted by reading it. Tests find a line by the
 * word after "at:". */
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noinline))

#ifndef LEAVES
#define LEAVES 100
#endif

static volatile int sink;
static jmp_buf landing;

APART static void leaf(void) { sink++; } /* at:leaf */

/* The compiler may inline this one into itself. fib(10) makes 177 calls. */
static int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }

static inline __attribute__((always_inline)) void inlined(void) { leaf(); /* at:inlined-leaf */ }

APART static void *worker(void *unused)
{
	for (int i = 0; i < LEAVES; i++)
		leaf(); /* at:worker-leaf */
	inlined(); /* at:worker-inlined */
	return unused;
}

APART static void dive(int n)
{
	if (n == 0)
		longjmp(landing, 1);
	if (n > 0)
		dive(n - 1);
}

/* Its frame reaches below all those that dive leaves behind. */
APART static void large(void)
{
	volatile char bytes[2048];
	bytes[0] = 0;
	sink += bytes[0];
}

/* Each round leaves 4 calls of dive, and goes on in another way. */
APART static void retry(void)
{
	for (volatile int round = 0; round < 4; round++)
		if (!setjmp(landing))
			dive(3);
		else if (round == 0)
			leaf(); /* at:retry-leaf */
		else if (round == 1)
			large();
}

/* descend(5) makes 6 calls, and jumps from the last to the third. */
APART static void descend(int n)
{
	if (n == 0)
		longjmp(landing, 1);
	if (n == 3 && setjmp(landing))
		return;
	descend(n - 1);
	leaf(); /* at:descend-leaf */
}

APART static void nap(void) { usleep(20000); }

APART static void handler(int signal) { sink += signal; }

APART static void interrupted(void)
{
	raise(SIGUSR1);
	large();
}

int main(int argc, char **argv)
{
	if (argc > 1 && !strcmp(argv[1], "kill")) {
		leaf();
		raise(SIGKILL);
	}
	if (argc > 1) { /* a library, and a child that must not be traced */
		((void (*)(void))dlsym(dlopen(argv[1], RTLD_NOW), "plugin"))();
		if (fork() == 0)
			leaf();
		wait(NULL);
		return 0;
	}

	pthread_t threads[3];
	for (int i = 0; i < 3; i++)
		pthread_create(&threads[i], NULL, worker, NULL);
	sink = fib(10);
	retry();
	descend(5);
	nap();

	/* The handler's frame lies above that of the function that it interrupts. */
	char room[65536];
	stack_t alternate = {.ss_sp = room, .ss_size = sizeof room};
	struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
	sigaltstack(&alternate, NULL);
	sigaction(SIGUSR1, &action, NULL);
	interrupted();

	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
	return 0;
}

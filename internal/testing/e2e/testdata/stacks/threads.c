/* Parks threads in known places, says "ready", and then echoes its input. At the
 * end of the input, a thread that is not the main one crashes. With an argument,
 * the main thread exits first. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#define KEEP __attribute__((noinline))

int *volatile nowhere;
static atomic_int parked;

KEEP void park(void) {
	parked++;
	for (;;)
		pause();
}

KEEP void *sleeper(void *arg) { park(); return arg; }

KEEP void on_signal(int number) { park(); }

/* Its stack is in two parts. */
KEEP void *interrupted(void *arg) {
	sigaltstack(&(stack_t){ .ss_sp = malloc(256 << 10), .ss_size = 256 << 10 }, 0);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_ONSTACK }, 0);
	raise(SIGUSR1);
	return arg;
}

/* Its stack is longer than what is copied at first. */
KEEP int descend(int levels) {
	volatile char pad[100 << 10];
	pad[0] = levels;
	levels ? descend(levels - 1) : park();
	return pad[0];
}

KEEP void *diver(void *arg) { return (char *)arg + descend(2); }

KEEP void *crasher(void *arg) {
	char c;
	while (parked < 3)
		nanosleep(&(struct timespec){ .tv_nsec = 1000000 }, 0);
	write(1, "ready\n", 6);
	while (read(0, &c, 1) == 1)
		write(1, &c, 1);
	*nowhere = 1;
	return arg;
}

KEEP pthread_t start(void *(*function)(void *), const char *name) {
	pthread_t thread;
	pthread_attr_t attr;
	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, 512 << 10);
	pthread_create(&thread, &attr, function, 0);
	pthread_setname_np(thread, name);
	return thread;
}

int main(int argc, char **argv) {
	static pthread_t last;
	start(sleeper, "sleeper");
	start(interrupted, "interrupted");
	start(diver, "diver");
	pthread_create(&last, 0, crasher, 0);
	if (argc > 1)
		pthread_exit(0);
	return pthread_join(last, 0) + 1;
}

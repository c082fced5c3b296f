/* Sends itself queued signals from threads that keep starting and exiting, until
 * its input ends. Then it prints how many were sent and how many arrived. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static atomic_long sent, taken;
static atomic_int done;

static void on_signal(int number) { taken++; }

static void *sender(void *arg) {
	for (int i = 0; i < 20; i++)
		sent += pthread_kill(pthread_self(), SIGRTMIN) == 0;
	return arg;
}

static void *starter(void *arg) {
	for (pthread_t thread; !done; pthread_join(thread, 0))
		pthread_create(&thread, 0, sender, 0);
	return arg;
}

int main(void) {
	pthread_t thread;
	signal(SIGRTMIN, on_signal);
	pthread_create(&thread, 0, starter, 0);
	write(1, "ready\n", 6);
	while (getchar() != EOF)
		;
	done = 1;
	pthread_join(thread, 0);
	printf("%ld %ld\n", sent, taken);
}

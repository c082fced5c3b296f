// Starts as many idle threads as its first argument says, and prints a line. With a
// second argument, another thread then runs the program anew, for ever.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

static void *idle(void *unused) {
	for (;;) pause();
}

static void *again(void *argv) {
	usleep(2000);
	execv(*(char **)argv, argv);
	abort();
}

int main(int argc, char **argv) {
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	pthread_t thread;
	for (int i = atoi(argv[1]); i > 0; i--)
		if (pthread_create(&thread, &small, idle, 0)) return 1;
	puts("ready");
	fclose(stdout);
	if (argc > 2) pthread_create(&thread, &small, again, argv);
	idle(0);
}

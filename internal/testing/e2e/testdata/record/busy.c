/* Spends known amounts of CPU time in known places. The argument names the scene. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile long sink;

static double cpu_seconds(void) {
	struct timespec t;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
	return t.tv_sec + t.tv_nsec / 1e9;
}

#define SPINNER(name, seconds) \
	__attribute__((noinline)) void *name(void *unused) { \
		for (double end = cpu_seconds() + seconds; cpu_seconds() < end;) \
			for (long i = 0; i < 100000; i++) \
				sink += i; \
		return 0; \
	}

#ifdef LIBRARY
SPINNER(in_library, 0.1)
#else
SPINNER(in_old_thread, 0.1)
SPINNER(in_new_thread, 0.1)
SPINNER(in_old_child, 0.1)
SPINNER(in_new_child, 0.1)
SPINNER(in_depth, 0.1)
SPINNER(for_long, 60)

/* Calls in_depth below 40 KiB of stack. */
__attribute__((noinline)) void descend(int levels) {
	volatile char room[1000];
	room[0] = 0;
	if (levels)
		descend(levels - 1);
	else
		in_depth(0);
	sink += room[0];
}

static void await_end_of_input(void) {
	char c;
	while (read(0, &c, 1) > 0)
		;
}

static void *old_thread(void *unused) {
	await_end_of_input();
	in_old_thread(0);
	return (void *)sink;
}

/* The old thread and child exist before "ready", and all work follows the end of the input. */
static int family(char *self) {
	if (fork() == 0) {
		await_end_of_input();
		in_old_child(0);
		_exit(0);
	}
	pthread_t old, new;
	pthread_create(&old, 0, old_thread, 0);
	puts("ready");
	fflush(stdout);
	await_end_of_input();

	pthread_create(&new, 0, in_new_thread, 0);
	descend(40);
	void *(*in_library)(void *) = dlsym(dlopen("./library.so", RTLD_NOW), "in_library");
	in_library(0);
	if (fork() == 0)
		execl(self, self, "child", (char *)0);
	pthread_join(old, 0);
	pthread_join(new, 0);
	while (wait(0) > 0)
		;
	return 0;
}

static void in_kernel(void) {
	static char buffer[1 << 20];
	int zeros = open("/dev/zero", O_RDONLY);
	for (double end = cpu_seconds() + 0.1; cpu_seconds() < end;)
		sink += read(zeros, buffer, sizeof buffer);
}

int main(int argc, char **argv) {
	if (!strcmp(argv[1], "family"))
		return family(argv[0]);
	if (!strcmp(argv[1], "child"))
		in_new_child(0);
	if (!strcmp(argv[1], "kernel"))
		in_kernel();
	if (!strcmp(argv[1], "late")) {
		/* The library's code first runs once the input has ended. */
		void *(*in_library)(void *) = dlsym(dlopen("./library.so", RTLD_NOW), "in_library");
		in_depth(0);
		await_end_of_input();
		in_library(0);
	}
	if (!strcmp(argv[1], "unheard")) {
		/* Its parent, the profiler, is stopped while its buffers fill and the library is loaded. */
		kill(getppid(), SIGSTOP);
		in_old_thread(0);
		for (int i = 0; i < 10000; i++)
			prctl(PR_SET_NAME, "busy"); /* These small records fill the room that samples leave. */
		void *(*in_library)(void *) = dlsym(dlopen("./library.so", RTLD_NOW), "in_library");
		kill(getppid(), SIGCONT);
		puts("ready");
		fflush(stdout);
		for (;;)
			in_library(0);
	}
	if (!strcmp(argv[1], "long")) {
		in_depth(0);
		puts("ready");
		fflush(stdout);
		for_long(0);
	}
	return argc > 2 ? atoi(argv[2]) : 0;
}
#endif

/* A program whose page faults and calls can be counted by reading it.
 *
 *   counted PAGES TICKS THREADS [exit | close] */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

static volatile int sink;

/* Each fresh page takes one fault. */
static void touch(volatile char *memory, long pages, long page_size)
{
	for (long i = 0; i < pages; i++)
		memory[i * page_size] = 1;
}

static void fill(long pages)
{
	long page_size = sysconf(_SC_PAGESIZE);
	char *memory = mmap(NULL, pages * page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise(memory, pages * page_size, MADV_NOHUGEPAGE);
	touch(memory, pages, page_size);
}

static void tick(void) { sink++; }

static void nest(int depth)
{
	if (depth > 1)
		nest(depth - 1);
}

static void nap(void) { usleep(30000); }

/* It runs for 10 ms, however long that takes. */
static void spin(void)
{
	struct timespec from, to;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &from);
	do
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &to);
	while ((to.tv_sec - from.tv_sec) * 1000000000 + to.tv_nsec - from.tv_nsec < 10000000);
}

/* It leaves its own call open. */
static void *visitor(void *unused)
{
	tick();
	pthread_exit(unused);
}

/* As a daemon does, it closes every descriptor, and its own then get their numbers. */
static void reuse_descriptors(void)
{
	int pairs[4][2];
	char byte;
	for (int fd = 3; fd < 64; fd++)
		close(fd);
	for (int i = 0; i < 4; i++)
		if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pairs[i]) || write(pairs[i][0], "x", 1) != 1 || write(pairs[i][1], "x", 1) != 1)
			abort();
	tick();
	for (int i = 0; i < 4; i++)
		if (read(pairs[i][0], &byte, 1) != 1 || read(pairs[i][1], &byte, 1) != 1)
			abort();
}

int main(int argc, char **argv)
{
	fill(atol(argv[1]));
	for (long i = atol(argv[2]); i > 0; i--)
		tick();
	for (long i = atol(argv[3]); i > 0; i--) {
		pthread_t thread;
		pthread_create(&thread, NULL, visitor, NULL);
		pthread_join(thread, NULL);
	}
	nest(1000);
	nap();
	spin();
	if (argc > 4 && !strcmp(argv[4], "close"))
		reuse_descriptors();
	if (argc > 4 && !strcmp(argv[4], "exit"))
		exit(0);
	return 0;
}

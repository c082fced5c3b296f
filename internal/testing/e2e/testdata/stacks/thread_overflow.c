/* Overflows into the guard page below a thread's stack. */
#include <pthread.h>
#define KEEP __attribute__((noinline))
volatile int never;
KEEP int recurse(int n) { volatile char pad[88]; pad[0] = n; return never ? 0 : recurse(n + 1) + pad[0]; }
KEEP void *worker(void *arg) { return (char *)arg + recurse(0); }
int main(void) {
	pthread_t thread;
	pthread_attr_t attr;
	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, 512 << 10);
	pthread_create(&thread, &attr, worker, 0);
	return pthread_join(thread, 0);
}

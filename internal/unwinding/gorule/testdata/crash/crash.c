#include <pthread.h>
#include <stdlib.h>

#include "_cgo_export.h"

__attribute__((noinline)) void dieInC(void) { abort(); }

__attribute__((noinline)) void faultInC(int *p) { *p = 1; }

__attribute__((noinline)) void viaC(void) {
	backInGo();
	__asm__ volatile(""); // no tail call
}

static void *threadMain(void *unused) {
	viaC();
	return unused;
}

void onThread(void) {
	pthread_t thread;
	pthread_create(&thread, NULL, threadMain, NULL);
	pthread_join(thread, NULL);
}

//go:build cgo

#include <pthread.h>
#include <unistd.h>

#include "_cgo_export.h"

static volatile int afterwards; // keeps a call from being a tail call

void waitInC(void) {
	for (;;)
		pause();
}

void viaC(void) {
	backInGo();
	afterwards++;
}

void *threadOfC(void *unused) {
	backInGo();
	afterwards++;
	return 0;
}

void viaThread(void) {
	pthread_t thread;
	pthread_create(&thread, 0, threadOfC, 0);
}

// A pool of idle threads, and two that deadlock. The process then aborts.
#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t both;

static void *idle(void *arg) {
    pause();
    return arg;
}

static void *cross(void *arg) {
    pthread_mutex_lock(&locks[(long)arg]);
    pthread_barrier_wait(&both);
    pthread_mutex_lock(&locks[1 - (long)arg]);
    return arg;
}

int main(int argc, char **argv) {
    int threads = atoi(argv[1]);
    pthread_t t;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    pthread_barrier_init(&both, 0, 2);
    for (long i = 0; i < threads - 1; i++) pthread_create(&t, &small, i < 2 ? cross : idle, (void *)i);
    sleep(1);
    assert(threads == 0);
}

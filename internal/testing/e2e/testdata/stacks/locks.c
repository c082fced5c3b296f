// Hangs with threads that wait in many ways. Each writes to the file "waits" what it is
// about to wait for: its ID, the mutex, the owner, and whether that is a deadlock.
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { RING, SELF = 3, ORPHAN, RECURSIVE, ROBUST, INHERIT, TIMED_A, TIMED_B, LOCKS };
static pthread_mutex_t locks[LOCKS];
static int owners[LOCKS];
static pthread_barrier_t held;
static FILE *waits;
static int tids[64], started;
static char *awaited[64]; // the mutex of each, or null

static int tid(void) { return syscall(SYS_gettid); }
static void hold(int i) { pthread_mutex_lock(&locks[i]); owners[i] = tid(); }

static void check_in(void *mutex) {
    int i = __atomic_fetch_add(&started, 1, __ATOMIC_SEQ_CST);
    awaited[i] = mutex;
    __atomic_store_n(&tids[i], tid(), __ATOMIC_SEQ_CST);
}

static void announce(int i, const char *kind) {
    pthread_barrier_wait(&held);
    dprintf(fileno(waits), "%d %lu %d %s\n", tid(), (unsigned long)&locks[i], owners[i], kind);
    check_in(&locks[i]);
}

static void *await(int i, const char *kind) { announce(i, kind); pthread_mutex_lock(&locks[i]); return 0; }
static void *ring(void *i) { hold((long)i); return await(((long)i + 1) % 3, "deadlock"); }
static void *self(void *arg) { hold(SELF); return await(SELF, "deadlock"); }
static void *behind(void *i) { return await((long)i, (long)i == ORPHAN ? "gone" : "blocked"); }
static void *untimed(void *arg) { hold(TIMED_B); return await(TIMED_A, "blocked"); }
static void *leave(void *arg) { hold(ORPHAN); return 0; }

static void *timed(void *arg) {
    hold(TIMED_A);
    announce(TIMED_B, "blocked");
    pthread_mutex_timedlock(&locks[TIMED_B], &(struct timespec){time(0) + 3600});
    return 0;
}

static void *idle(void *arg) {
    static pthread_mutex_t m = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t c = PTHREAD_COND_INITIALIZER;
    pthread_setname_np(pthread_self(), "idle");
    pthread_mutex_lock(&m);
    check_in(0);
    for (;;) pthread_cond_wait(&c, &m);
}

static int count;
static void start(void *(*f)(void *), long arg) {
    pthread_t t;
    pthread_attr_t a;
    pthread_attr_init(&a);
    pthread_attr_setstacksize(&a, 1 << 17);
    pthread_create(&t, &a, f, (void *)arg);
    if (f == leave) pthread_join(t, 0); else count++;
}

static int in_futex(int i) {
    char path[64];
    int number = -1;
    unsigned long address = 0, operation = 0;
    sprintf(path, "/proc/self/task/%d/syscall", __atomic_load_n(&tids[i], __ATOMIC_SEQ_CST));
    FILE *f = fopen(path, "r");
    if (f) fscanf(f, "%d %lx %lx", &number, &address, &operation), fclose(f);
    // 202 is the host's number, also under an emulator, which has locks of its own. Operation 1 only wakes.
    return number == 202 && (operation & 127) != 1 && (!awaited[i] || address - (unsigned long)awaited[i] < 8);
}

int main(int argc, char **argv) {
    waits = fopen("waits", "a");
    pthread_mutexattr_t a[3];
    for (int i = 0; i < 3; i++) pthread_mutexattr_init(&a[i]);
    pthread_mutexattr_settype(&a[0], PTHREAD_MUTEX_RECURSIVE);
    pthread_mutexattr_setrobust(&a[1], PTHREAD_MUTEX_ROBUST);
    pthread_mutexattr_setprotocol(&a[2], PTHREAD_PRIO_INHERIT);
    for (int i = 0; i < 3; i++) pthread_mutex_init(&locks[RECURSIVE + i], &a[i]), hold(RECURSIVE + i);

    pthread_barrier_init(&held, 0, 11);
    start(leave, 0);
    for (int i = 0; i < 3; i++) start(ring, i), start(behind, RECURSIVE + i);
    start(self, 0), start(behind, RING), start(behind, ORPHAN), start(timed, 0), start(untimed, 0);
    for (int i = 0; i < 5; i++) start(idle, 0);
    for (int i = 0; i < count; i++)
        while (!in_futex(i)) usleep(1000);
    if (argc > 1) abort();
    puts("ready");
    fflush(stdout);
    pause();
}

// Dies in the way that its first argument names, under the handler that the second
// names. It first writes the address that it will touch to the file "address".
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static jmp_buf out;

static void *announce(void *address) {
    FILE *f = fopen("address", "w");
    fprintf(f, "%lu", (unsigned long)address);
    fclose(f);
    return address;
}

static char *page(int protection, int fd) {
    return mmap(0, 4096, protection, fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
}

KEEP void store(volatile char *p) { *p = 1; }
KEEP void jump(void (*p)(void)) { p(); }
KEEP int divide(volatile int a, volatile int b) { return a / b; }
KEEP void check(int n) { assert(n == 4242 && "\033[2J"); }
KEEP void give_up(void) { abort(); }
KEEP void free_twice(void) { void *volatile p = malloc(8); free(p); free(p); }
KEEP int pong(int n);
KEEP int ping(int n) { volatile char pad[100]; pad[0] = n; return pong(n + 1) + pad[0]; }
KEEP int pong(int n) { volatile char pad[300]; pad[0] = n; return ping(n + 1) + pad[0]; }
static void *dive(void *arg) { ping(0); return arg; }

static void raises(int n, siginfo_t *info, void *context) { signal(n, SIG_DFL); raise(n); }
static void aborts(int n, siginfo_t *info, void *context) { signal(SIGABRT, SIG_DFL); abort(); }
static void crashes(int n, siginfo_t *info, void *context) { signal(n, SIG_DFL); store((char *)0x99); }
static void escapes(int n, siginfo_t *info, void *context) { signal(n, SIG_DFL); siglongjmp(out, 1); }
static void hangs(int n, siginfo_t *info, void *context) { write(1, "ready\n", 6); for (;;) pause(); }
static void alarmed(int n) { store(announce((char *)0x28)); }

static void install(const char *how) {
    struct sigaction a = {.sa_sigaction = raises, .sa_flags = SA_SIGINFO | SA_NODEFER};
    if (strstr(how, "aborts")) a.sa_sigaction = aborts;
    if (strstr(how, "crashes")) a.sa_sigaction = crashes;
    if (strstr(how, "escapes")) a.sa_sigaction = escapes;
    if (strstr(how, "hangs")) a.sa_sigaction = hangs;
    if (strstr(how, "returns")) a.sa_flags &= ~SA_NODEFER;
    if (strstr(how, "plain")) a.sa_flags &= ~SA_SIGINFO;
    if (strstr(how, "altstack")) {
        sigaltstack(&(stack_t){.ss_sp = malloc(65536), .ss_size = 65536}, 0);
        a.sa_flags |= SA_ONSTACK;
    }
    int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGABRT};
    for (int i = 0; i < 4; i++) sigaction(signals[i], &a, 0);
}

KEEP void run(const char *way) {
#define WAY(name) if (!strcmp(way, name))
    WAY("null") store(announce((char *)0x18));
    WAY("unmapped") store(announce((char *)0x123456780));
    WAY("read-only") store(announce(page(PROT_READ, -1) + 5));
    WAY("no-access") store(announce(page(PROT_NONE, -1) + 5));
    WAY("data") jump(announce(page(PROT_READ | PROT_WRITE, -1)));
    WAY("non-canonical") store((char *)0x4141414141414141);
    WAY("past-file") store(announce(page(PROT_READ | PROT_WRITE, fileno(tmpfile()))));
    WAY("divide") divide(1, 0);
    WAY("overflow") ping(0);
    WAY("thread-overflow") {
        pthread_t t;
        pthread_create(&t, 0, dive, 0);
        pthread_join(t, 0);
    }
    WAY("assert") check(1);
    WAY("abort") give_up();
    WAY("free") free_twice();
    WAY("abort-later") {
        if (!sigsetjmp(out, 1)) check(1);
        give_up();
    }
    WAY("raise-later") {
        if (!sigsetjmp(out, 1)) check(1);
        raise(SIGABRT);
    }
    WAY("alarm") {
        if (!sigsetjmp(out, 1)) store((char *)0x18);
        signal(SIGALRM, alarmed);
        raise(SIGALRM);
    }
    WAY("killed") {
        if (!fork()) {
            announce((void *)(long)getpid());
            _exit(kill(getppid(), SIGABRT));
        }
        for (;;) wait(0);
    }
}

int main(int argc, char **argv) {
    if (argc > 2 && *argv[2]) install(argv[2]);
    run(argv[1]);
    return 1;
}

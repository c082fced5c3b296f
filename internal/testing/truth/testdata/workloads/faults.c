// Nested signals, faults in leaves, large frames with stack probes, and hardening.
// flags: -O3 -fstack-clash-protection -fstack-protector-strong -D_FORTIFY_SOURCE=2
// flags-x86-64: -fcf-protection
// flags-arm64: -mbranch-protection=pac-ret+leaf+bti
#include <alloca.h>
#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define OPAQUE __attribute__((noipa))

static volatile long sink;
static long *page;
static sigjmp_buf recovery;

OPAQUE static void consume(const void *p) { sink += *(const char *)p; }
OPAQUE static long load(const long *p) { return *p + 1; }

static void on_inner(int number) { consume(&number); }

static void on_outer(int number, siginfo_t *info, void *context) {
    kill(getpid(), SIGUSR2);
    sink += number + info->si_signo + (context != NULL);
}

static void on_fault(int number) {
    raise(SIGUSR1);
    if (mprotect(page, 4096, PROT_READ | PROT_WRITE) != 0)
        _exit(number);
}

static void on_fatal(int number) { siglongjmp(recovery, number); }

OPAQUE static void fault_in_leaves(void) {
    struct sigaction outer = {.sa_sigaction = on_outer, .sa_flags = SA_SIGINFO};
    sigaction(SIGUSR1, &outer, NULL);
    signal(SIGUSR2, on_inner);
    signal(SIGSEGV, on_fault);
    page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sink += load(page);
    mprotect(page, 4096, PROT_NONE);
    sink += strlen((char *)page);
    signal(SIGSEGV, on_fatal);
    if (sigsetjmp(recovery, 1) == 0)
        sink += load(NULL);
}

OPAQUE static long probed_inline(int index) {
    char buffer[9000];
    buffer[index] = 1;
    consume(buffer + index);
    return buffer[index];
}

OPAQUE static long probed_in_a_loop(int index) {
    char buffer[70000];
    buffer[index] = 1;
    consume(buffer + index);
    return buffer[index];
}

OPAQUE static void probed_alloca(int size) {
    char *block = alloca(size);
    block[0] = 1;
    consume(block);
}

OPAQUE static double vectorized(const double *a, int count) {
    double scaled[64], total = 0;
    for (int i = 0; i < count; i++)
        scaled[i] = a[i] * 3 + i;
    for (int i = 0; i < count; i++)
        total += sin(scaled[i]) + pow(scaled[i], 1.5) + log(scaled[i] + 1);
    return total;
}

OPAQUE static void write_date(void) {
    char text[64];
    time_t moment = 86400 * 365;
    struct tm parts = {.tm_year = 99, .tm_mday = 3};
    FILE *file = fopen("/dev/null", "w");
    strftime(text, sizeof text, "%Y-%m-%d %a", &parts);
    fprintf(file, "%s %ld\n", text, (long)moment);
    fclose(file);
}

int main(void) {
    const double values[] = {0.5, 1.5, 2.5, 100, 1e9};
    fault_in_leaves();
    sink += probed_inline(7) + probed_in_a_loop(9);
    probed_alloca(9000);
    sink += vectorized(values, 5);
    write_date();
    return 0;
}

// Each shape of frame and each transfer of control that a C compiler produces.
#include <stdarg.h>

#ifdef __clang__
#define OPAQUE __attribute__((noinline))
#else
#define OPAQUE __attribute__((noipa))
#endif

#ifdef __x86_64__
enum { SYS_MPROTECT = 10, SYS_SIGACTION = 13, SYS_GETPID = 39, SYS_KILL = 62, SYS_EXIT = 231 };
#else
enum { SYS_MPROTECT = 226, SYS_SIGACTION = 134, SYS_GETPID = 172, SYS_KILL = 129, SYS_EXIT = 94 };
#endif
enum { SIGUSR1 = 10, SIGSEGV = 11 };

typedef long function(long);
long system_call(long number, long a, long b, long c, long d);
void restorer(void), omits_epilogue(function *), lazily(function *);

volatile long sink;

OPAQUE void consume(volatile void *p) { sink += *(volatile char *)p; }
OPAQUE long twice(long n) { return sink = 2 * n; }
OPAQUE function *resolve(function *f) { return twice(1) ? f : 0; }

OPAQUE long recurse(int depth) { return depth ? twice(recurse(depth - 1)) ^ depth : 1; }

OPAQUE long many_saved(long a, long b, long c, long d) {
    long e = twice(a), f = twice(b), g = twice(c), h = twice(d);
    if (e > 100)
        return twice(f);
    return twice(a + e) * b + f * c + g * d + h;
}

OPAQUE long sum(int count, ...) {
    va_list args;
    va_start(args, count);
    long total = 0;
    while (count-- > 0)
        total += twice(va_arg(args, long));
    va_end(args);
    return total;
}

OPAQUE void with_alloca(int size) {
    for (int i = 1; i <= 2; i++) {
        char *block = __builtin_alloca(size * i);
        block[0] = i;
        consume(block);
    }
}

OPAQUE void with_vla(int count) {
    for (int i = 0; i < 2; i++) {
        long values[count + i];
        values[0] = twice(i);
        with_alloca(count);
        consume(values);
    }
}

OPAQUE void over_aligned(void) {
    _Alignas(128) char line[128];
    line[0] = 1;
    consume(line);
}

OPAQUE long over_aligned_vla(int count) {
    _Alignas(64) char line[64];
    char rest[count];
    line[0] = rest[0] = 1;
    consume(line);
    consume(rest);
    return line[0] + count;
}

OPAQUE long large_frame(int index) {
    char buffer[21000];
    buffer[index] = 1;
    consume(buffer + index);
    return buffer[index] + index;
}

OPAQUE long dispatch(int op, long n) {
    switch (op) {
    case 0: return n + 11;
    case 1: return twice(n) + n;
    case 2: return twice(n + 3);
    case 3: return sum(9, n, 1L, 2L, 3L, 4L, 5L, 6L, 7L, n) + 1;
    case 4: consume(&op); return n >> 2;
    case 5: return twice(twice(n)) - n;
    case 6: return n * n;
    case 7: return n ^ 100;
    default: return -1;
    }
}

OPAQUE long interpret(const unsigned char *code) {
    static const void *const labels[] = {&&halt, &&increment, &&call, &&negate};
    long value = 0;
    goto *labels[*code++];
increment:
    value++;
    goto *labels[*code++];
call:
    value = twice(value);
    goto *labels[*code++];
negate:
    value = -value;
    goto *labels[*code++];
halt:
    return value;
}

OPAQUE long shrink_wrapped(const long *p, long n) {
    if (!p)
        return 0;
    if (n < 2)
        return *p;
    long total = 0;
    for (long i = 0; i < n; i++)
        total += twice(p[i]);
    return total;
}

OPAQUE long is_odd(long n);
OPAQUE long is_even(long n) { return n ? is_odd(n - 1) : 1; }
OPAQUE long is_odd(long n) { return n ? is_even(n - 1) : 0; }
OPAQUE long tail_indirect(function *next, long n) { return next(twice(n) + n); }

OPAQUE __attribute__((cold)) void complain(long n) { sink -= n; }

OPAQUE long with_cold_path(long n) {
    long result = twice(n);
    if (n == 3) {
        complain(result);
        result += twice(result);
        complain(n);
    }
    return result + twice(n + 1);
}

OPAQUE __attribute__((noreturn, cold)) void leave(long status) {
    for (;;)
        system_call(SYS_EXIT, twice(status), 0, 0, 0);
}

OPAQUE long checked(long n) {
    long result = twice(n);
    if (result == 0)
        leave(result);
    return result + twice(n);
}

// These are reached only through pointers.
static long leaf(long n) { return n + sink; }
static long thunk(long n) { return checked(n + 1); }
static long framed(long n) { return twice(n) + twice(n); }
function *volatile pointers[] = {leaf, thunk, framed};

static _Alignas(4096) long page[512];

OPAQUE long load(const volatile long *p) { return *p + 1; }

static void on_signal(int number) { consume(&number); }

static void on_fault(int number) {
    system_call(SYS_KILL, system_call(SYS_GETPID, 0, 0, 0, 0), SIGUSR1, 0, 0);
    sink += system_call(SYS_MPROTECT, (long)page, sizeof page, 3, 0) + number;
}

OPAQUE void handle(int number, void (*handler)(int)) {
    long action[4];
    action[0] = (long)handler;
    action[1] = action[2] = action[3] = 0;
#ifdef __x86_64__
    action[1] = 0x04000000; // SA_RESTORER
    action[2] = (long)restorer;
#endif
    system_call(SYS_SIGACTION, number, (long)action, 0, 8);
}

OPAQUE void fault_in_leaf(void) {
    handle(SIGUSR1, on_signal);
    handle(SIGSEGV, on_fault);
    system_call(SYS_MPROTECT, (long)page, sizeof page, 0, 0);
    sink += load(page);
}

int main(void) {
    static const long values[] = {1, 2, 3};
    static const unsigned char code[] = {1, 2, 3, 1, 0};
    sink += recurse(3) + many_saved(1, 2, 3, 4) + many_saved(99, 2, 3, 4);
    with_vla(9);
    over_aligned();
    sink += over_aligned_vla(40) + large_frame(5000) + interpret(code);
    for (int op = 0; op < 9; op++)
        sink += dispatch(op, op + 2) + with_cold_path(op) + pointers[op % 3](op);
    sink += shrink_wrapped(0, 0) + shrink_wrapped(values, 1) + shrink_wrapped(values, 3);
    sink += is_even(5) + tail_indirect(is_odd, 1);
    omits_epilogue(twice);
    lazily(twice);
    fault_in_leaf();
    return checked(0);
}

// Arguments on the stack, in and to functions that never return: nothing after
// such a call shows whether they were part of the frame.
// flags: -Os
#include <alloca.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __clang__
#define OPAQUE __attribute__((noinline))
#else
#define OPAQUE __attribute__((noipa))
#endif
#define ENDLESS OPAQUE __attribute__((noreturn))

struct triple {
    long a, b, c;
};

static volatile long sink;
static jmp_buf escape;

OPAQUE long many(long a, long b, long c, long d, long e, long f, long g, long h, long i) {
    return a + g + h + i;
}

OPAQUE long by_value(struct triple t) { return t.a + t.c; }

OPAQUE long double square(long double x) { return x * x; }

ENDLESS void bail_out(long a, long b, long c, long d, long e, long f, long g, long h, long i) {
    sink = many(a, b, c, d, e, f, g, h, i);
    longjmp(escape, 1);
}

// Cases 0 and 2 share their call, and case 3 follows it.
OPAQUE long dispatch(int k) {
    switch (k) {
    case 0: bail_out(1, 2, 3, 4, 5, 6, 7, 8, 9);
    case 1: return many(1, 2, 3, 4, 5, 6, 7, 8, k) + 1;
    case 2: sink++; bail_out(k, 2, 3, 4, 5, 6, 7, 8, k);
    case 3: return by_value((struct triple){k, 2, 3}) * 2;
    case 4: sink += dispatch(1); // fall through
    case 5: return dispatch(3) + k;
    case 6: abort();
    default: return 0;
    }
}

ENDLESS void finish(int n) {
    volatile char *block = alloca(n);
    do {
        block[0] = many(1, 2, 3, 4, 5, 6, 7, 8, n);
        sink += by_value((struct triple){n, n, n});
    } while (n--);
    exit(0);
}

int main(void) {
    for (volatile int k = 0; k < 6; k++)
        if (!setjmp(escape))
            sink += dispatch(k);
    sink += many(1, 2, 3, 4, 5, 6, 7, 8, 9);
    sink += by_value((struct triple){1, 2, 3});
    snprintf(NULL, 0, "%La", square(sink));
    finish(2);
}

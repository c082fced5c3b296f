// A main that never returns, whose catch handlers lie in a cold part and jump
// back into it, next to the cold part of a function with a larger frame.
// flags: -O3
#include <cstdio>
#include <cstdlib>
#include <memory>

#define NOINLINE __attribute__((noinline))

static volatile long sink;

struct Guard {
    NOINLINE ~Guard() { sink = sink + 1; }
};

[[noreturn]] NOINLINE void fail(long a, long b, long c, long d, long e, long f, long g, long h) {
    throw a + b + c + d + e + f + g + h;
}

NOINLINE long run(const char *code) {
    for (long value = 0;;) {
        Guard guard;
        switch (*code++) {
        case 0: return value;
        case 1: value++; break;
        case 2: value *= 3; break;
        case 3: fail(1, 2, 3, 4, 5, 6, sink, value);
        default: abort();
        }
    }
}

[[noreturn]] NOINLINE void quit() {
    puts("done");
    exit(0);
}

int main() {
    Guard guard;
    sink = run("\1\2");
    try {
        auto held = std::make_shared<Guard>();
        run("\1\3");
    } catch (long value) {
        sink = run("\2") + value;
    }
    sink = run("\1");
    quit();
}

// Computed gotos, big switches and variable arguments, optimized for size.
// flags: -Os
// flags-riscv64: -msave-restore
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OPAQUE __attribute__((noipa))

static volatile long sink;

OPAQUE static long twice(long n) { return 2 * n; }

OPAQUE static long sum(int count, ...) {
    va_list args;
    va_start(args, count);
    long total = 0;
    while (count-- > 0)
        total += twice(va_arg(args, long));
    va_end(args);
    return total;
}

OPAQUE static void note(const char *format, ...) {
    char text[200];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    sink += strlen(text);
}

OPAQUE static long run(const unsigned char *code) {
    static const void *const labels[] = {&&halt, &&push, &&add, &&call, &&print, &&many};
    long stack[16], *top = stack;
#define NEXT goto *labels[*code++]
    NEXT;
push:
    *top++ = *code++;
    NEXT;
add:
    top--;
    top[-1] += *top;
    NEXT;
call:
    top[-1] = twice(top[-1]);
    NEXT;
print:
    note("%ld %s %c", top[-1], "top", 'x');
    NEXT;
many:
    top[-1] = sum(10, 1L, 2L, 3L, 4L, 5L, 6L, 7L, 8L, 9L, top[-1]);
    NEXT;
halt:
    return top[-1];
}

// A switch with no frame around it, some of whose cases need one.
OPAQUE static long classify(int c, long n) {
    switch (c) {
    case 'a': return n + 1;
    case 'b': return n * 7;
    case 'c': return twice(n);
    case 'd': return twice(n) + twice(n + 1);
    case 'e': return n ^ 0x55;
    case 'f': return sum(2, n, n) - 1;
    case 'g': return -n;
    case 'h': return n << 3;
    case 'i': return n / 3;
    case 'j': return n % 11;
    case 'z': abort();
    }
    return 0;
}

OPAQUE static long scan(const char *text) {
    long state = 0;
    for (; *text; text++) {
        switch (*text) {
        case '0' ... '4': state += twice(*text); break;
        case '5': state -= toupper(*text); break;
        case '6': state ^= strtoul(text, NULL, 16); break;
        case '7': state = classify('d', state); break;
        case '8':
            switch (state & 7) {
            case 0: state += 3; break;
            case 1: state = twice(state); break;
            case 2: state *= 5; break;
            case 3: state -= twice(2); break;
            case 4: state |= 64; break;
            case 5: state >>= 1; break;
            default: state++;
            }
            break;
        case '9': return state + twice(9);
        default: state += classify(*text, state);
        }
    }
    return state;
}

OPAQUE static long many_saved(long a, long b, long c, long d, long e, long f) {
    long g = twice(a), h = twice(b), i = twice(c), j = twice(d), k = twice(e), l = twice(f);
    if (g > 100)
        return twice(h);
    return twice(a + g) * b + h * c + i * d + j * e + k * f + l;
}

OPAQUE static void parse(void) {
    int number;
    char word[16], line[] = "one,two;three";
    sscanf("17 words", "%d %15s", &number, word);
    for (char *p = strtok(line, ",;"); p; p = strtok(NULL, ",;"))
        sink += strcasecmp(p, word) + (strstr(p, "re") != NULL);
    sink += strtod("12.5e3", NULL);
}

int main(void) {
    static const unsigned char program[] = {1, 3, 1, 4, 2, 3, 4, 5, 0};
    sink += run(program);
    sink += scan("abcdefghijk0567888a8b8e89");
    sink += many_saved(1, 2, 3, 4, 5, 6) + many_saved(99, 2, 3, 4, 5, 6);
    parse();
    exit(0);
}

/* The library. It leaves the frame pointer register alone, so that a walk by
 * frame pointer passes through it and notices nothing. */
__attribute__((noinline)) static int hop(int (*callback)(int), int n) { return callback(n) + 1; }

int relay(int (*callback)(int), int n) { return hop(callback, n) + 2; }

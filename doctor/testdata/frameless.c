/* GCC sees that leaf needs no aligned stack, so its callers need no frame. */
volatile long sink;

__attribute__((noinline)) void leaf(void) { sink = 0xe8; }

__attribute__((noinline)) void caller(void) {
	leaf();
	sink++;
}

/* This one only jumps, so the call that it leads to is not its own. */
__attribute__((noinline)) void forward(void) {
	sink = 0xe8;
	caller();
}

int main(void) {
	forward();
	sink++;
	return 0;
}

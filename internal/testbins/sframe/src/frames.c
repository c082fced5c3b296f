// Frames of every shape that a compiler describes. The program is never run.

void external(void *);
void another(void *);

int leaf(int a) { return a * 3; }

int small(int a) {
	external(&a);
	another(&a);
	return a;
}

// Offsets of two and of four bytes.
void medium(void) { char room[1000]; external(room); }
void large(void) { char room[100000]; external(room); }

// The CFA rests on the frame pointer.
void variable(int n) { external(__builtin_alloca(n)); }

// An early return, so rows are remembered and restored.
int branchy(int *p, int n) {
	int sum = 0;
	if (!p)
		return -1;
	for (int i = 0; i < n; i++) {
		external(p);
		if (p[i] < 0)
			return leaf(sum);
		sum += p[i];
	}
	return sum;
}

// Row addresses of two bytes.
void lengthy(void) {
	external(0);
	__asm__ volatile(".rept 300\nnop\n.endr");
	another(0);
	__asm__ volatile("");
}

// On x86-64 the CFA is found through memory, which only a flexible FDE can say.
void realigned(int n, int b, int c, int d, int e, int f, int onStack) {
	_Alignas(64) char room[64];
	external(room);
	external(__builtin_alloca(n + onStack));
}

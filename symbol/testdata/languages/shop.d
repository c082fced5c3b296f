module store.shop;

struct Cart {
	int run(int x) { return x + 1; }
	int run(const(char)* x, ref long y) { return 2; }
}
class Till {
	int run(int x) {
		int inner(int y) { return y * x; }
		return inner(3);
	}
}
interface Door { final int run() { return 4; } }
struct Box(T) { T run(T x) { return x; } }
T twice(T)(T x) { return x + x; }
extern(C) int plain(int x) { return x; }

int main() { return Box!int().run(1) + twice(1) + cast(int) twice(2L); }

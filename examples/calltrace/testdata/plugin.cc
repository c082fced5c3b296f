// A library for workload.c to load. Each of 3 throws leaves two calls.
namespace shop {
[[gnu::noinline]] static void fail(int n) { throw n; }
[[gnu::noinline]] static void order(int n) { fail(n); }
}

extern "C" void plugin()
{
	for (int i = 0; i < 3; i++)
		try {
			shop::order(i);
		} catch (int) {
		}
}

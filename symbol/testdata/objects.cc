#include "mark.h"

volatile int sink;

namespace shop {
template <typename T> struct Till {
	__attribute__((always_inline)) void ring(T n)
	{
		MARK(40);
	}
};

namespace {
struct Drawer {
	__attribute__((always_inline)) void pull()
	{
		MARK(41);
	}
};
}

KEEP static void count(long n)
{
	MARK(42);
}

KEEP void open(int n)
{
	Till<int>().ring(n); // calls ring
	Drawer().pull(); // calls pull
	auto later = [](int) __attribute__((noinline)) {
		MARK(43);
	};
	later(n);
	count(n);
}

KEEP void open(char) { sink = 1; }
}

int main(int argc, char **)
{
	shop::open(argc);
}

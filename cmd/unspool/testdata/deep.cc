// Recurses through two functions as deep as its argument says, and waits there.
#include <stdlib.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

namespace game {
KEEP int pong(int n);

template <class T> KEEP int ping(T n) { return pong(n - 1) + 1; }

KEEP int pong(int n)
{
	if (n > 1)
		return ping(n - 1) + 2;
	char c;
	return write(1, "ready\n", 6) + read(0, &c, 1);
}
}

int main(int, char **argv) { return game::ping(atoi(argv[1])) == 0; }

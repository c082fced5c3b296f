// Leaves two frames by longjmp. It crashes at the stage that its argument names:
// before the jump, after it, or in a destructor that runs later.
#include <csetjmp>
#define KEEP __attribute__((noinline))

int *volatile nowhere;
static char stage;
static std::jmp_buf landing;

KEEP void reach(char here) {
	if (here == stage)
		*nowhere = here;
}

struct Guard {
	KEEP ~Guard() { reach('d'); asm volatile(""); }
};

KEEP void deepest() {
	volatile char pad[100];
	pad[0] = 1;
	reach('b');
	std::longjmp(landing, pad[0]);
}

KEEP void between() {
	volatile char pad[40];
	pad[0] = 1;
	deepest();
}

KEEP void afterwards() { reach('a'); }

KEEP void jumper() {
	Guard guard;
	if (setjmp(landing) == 0)
		between();
	afterwards();
}

int main(int, char **argv) {
	stage = argv[1][0];
	jumper();
}

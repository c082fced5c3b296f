#include "part.h"

volatile int sink;
void other(void);

KEEP void worker(int n) // starts worker
{
	MARK(1);
	from_header(n); // calls from_header
}

int main(int argc, char **argv)
{
	worker(argc);
	other(); // calls other
	MARK(5);
	return 0;
}

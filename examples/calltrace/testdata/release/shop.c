/* The library that shop.trace and shop.json were recorded from, with the recorder
 * and the command of the first release. All three are frozen: they stand for what
 * users have stored, so never remake them.
 *
 *   gcc -g -finstrument-functions -shared -fPIC -nostdlib -o libshop.so shop.c
 *
 * A program that was not instrumented called order once in each of two threads. */
static volatile int total;

static void price(int item) { total += item; }

void order(void)
{
	for (int item = 0; item < 50; item++)
		price(item);
}

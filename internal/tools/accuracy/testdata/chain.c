// leaf is first reached after a longjmp, whose frames the shadow stack must have dropped.
// main's frame is too large to be recorded whole in each sample.
#include <setjmp.h>

static jmp_buf back;
volatile int sink;

__attribute__((noipa)) void escape(void) { longjmp(back, 1); }
__attribute__((noipa)) void leaf(void) { sink++; }

__attribute__((noipa)) void middle(void) {
    if (setjmp(back) == 0) escape();
    leaf();
    sink++;
}

int main(void) {
    volatile char empty[2 << 20];
    empty[0] = 2;
    middle();
    return sink != empty[0];
}

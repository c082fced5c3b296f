/* Each exported function is followed by a static one, which strip makes nameless. */
#define KEEP __attribute__((noinline, used))
volatile int sink;

KEEP void first(void) { sink = 1; }
KEEP static void after_first(void) { sink = 2; }

KEEP void __lib_allocate(void) { sink = 3; }
void allocate(void) __attribute__((weak, alias("__lib_allocate")));
static void __GI_allocate(void) __attribute__((used, alias("__lib_allocate")));

KEEP void versioned_impl(void) { sink = 4; }
__asm__(".symver versioned_impl, release@@V2\n.symver versioned_impl, drop@V1");

__asm__(".text\n.globl sizeless\n.type sizeless, %function\nsizeless:\n.rept 8\nnop\n.endr\nret");
KEEP static void after_sizeless(void) { sink = 5; }

KEEP void last(void) { sink = 6; }

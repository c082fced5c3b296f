#include "shared.h"

volatile struct account ledger = {VARIANT};

static __attribute__((noinline)) void hidden(void) { settle_the_account(); }

void _start(void) { hidden(); }

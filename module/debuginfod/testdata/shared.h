/* What dwz moves out of two programs: these types and the inlined function's name. */
struct account { long opening_balance, closing_balance; const char *holder_name; };
extern volatile struct account ledger;

static inline __attribute__((always_inline)) void settle_the_account(void)
{
	ledger.closing_balance = ledger.opening_balance;
}

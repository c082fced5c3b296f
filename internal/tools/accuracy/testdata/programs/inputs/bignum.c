// Multiplies, divides and prints numbers of sizes that take each of GMP's algorithms.
#include <gmp.h>
#include <stdlib.h>

int main(void) {
    gmp_randstate_t random;
    mpz_t a, b, c, d;
    gmp_randinit_default(random);
    mpz_inits(a, b, c, d, NULL);
    for (int bits = 60; bits < 40000; bits = bits * 5 / 2) {
        mpz_urandomb(a, random, bits);
        mpz_urandomb(b, random, bits * 2 / 3);
        mpz_setbit(b, 0);
        mpz_mul(c, a, b);
        mpz_mul(d, c, c);
        mpz_tdiv_qr(c, d, d, b);
        mpz_gcdext(c, d, NULL, a, b);
        mpz_sqrt(c, a);
        mpz_fdiv_ui(a, 1000003);
        mpz_hamdist(a, b);
        if (bits < 1000) mpz_powm(c, a, a, b), mpz_powm_sec(c, a, b, b);
        free(mpz_get_str(NULL, 10, a));
    }
    return 0;
}

// Runs each of libgcrypt's hashes, and each cipher in several modes.
#include <gcrypt.h>

static char key[64] = "a key that no cipher takes for a weak one: 0123456789", text[1200];

int main(void) {
    const int modes[] = {GCRY_CIPHER_MODE_CBC, GCRY_CIPHER_MODE_CTR, GCRY_CIPHER_MODE_GCM, GCRY_CIPHER_MODE_OCB,
                         GCRY_CIPHER_MODE_STREAM, GCRY_CIPHER_MODE_POLY1305};
    gcry_check_version(NULL);
    for (int algorithm = 1; algorithm < 330; algorithm++) {
        if (!gcry_md_test_algo(algorithm) && gcry_md_get_algo_dlen(algorithm)) gcry_md_hash_buffer(algorithm, text, text, 600);
        for (int i = 0; i < 6 && !gcry_cipher_test_algo(algorithm); i++) {
            gcry_cipher_hd_t cipher;
            if (gcry_cipher_open(&cipher, algorithm, modes[i], 0)) continue;
            gcry_cipher_setkey(cipher, key, gcry_cipher_get_algo_keylen(algorithm));
            if (i >= 2 && i != 4) gcry_cipher_setiv(cipher, key, 12);
            (i % 2 ? gcry_cipher_encrypt : gcry_cipher_decrypt)(cipher, text, 1136, NULL, 0);
            gcry_cipher_close(cipher);
        }
    }
    return 0;
}

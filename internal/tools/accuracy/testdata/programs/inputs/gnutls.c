// Runs each of GnuTLS's hashes and ciphers, and makes a key on an elliptic curve.
#include <gnutls/abstract.h>
#include <gnutls/crypto.h>

static unsigned char key[64] = "a key that no cipher takes for a weak one: 0123456789", text[1024];

int main(void) {
    for (const gnutls_digest_algorithm_t *d = gnutls_digest_list(); *d; d++) gnutls_hash_fast(*d, text, 700, text);
    for (const gnutls_cipher_algorithm_t *c = gnutls_cipher_list(); *c; c++) {
        gnutls_cipher_hd_t cipher;
        gnutls_datum_t secret = {key, gnutls_cipher_get_key_size(*c)}, iv = {key, gnutls_cipher_get_iv_size(*c)};
        if (gnutls_cipher_init(&cipher, *c, &secret, &iv)) continue;
        gnutls_cipher_encrypt(cipher, text, 960);
        gnutls_cipher_deinit(cipher);
    }
    gnutls_privkey_t private;
    gnutls_privkey_init(&private);
    return gnutls_privkey_generate(private, GNUTLS_PK_ECDSA, 256, 0);
}

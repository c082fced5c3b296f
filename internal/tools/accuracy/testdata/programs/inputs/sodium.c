// Signs, boxes, hashes and encrypts with libsodium.
#include <sodium.h>

static unsigned char text[1100], sealed[1300], key[64] = {9}, nonce[32], public[32], secret[64];

int main(void) {
    unsigned long long size;
    if (sodium_init() < 0) return 1;
    crypto_sign_seed_keypair(public, secret, key);
    crypto_sign(sealed, &size, text, 300, secret);
    int failed = crypto_sign_open(text, &size, sealed, size, public);
    crypto_box_seed_keypair(public, secret, key);
    failed |= crypto_box_easy(sealed, text, 1100, nonce, public, secret);
    crypto_generichash(key, 64, text, 700, NULL, 0);
    crypto_aead_xchacha20poly1305_ietf_encrypt(sealed, &size, text, 1100, key, 9, NULL, nonce, key);
    if (crypto_aead_aes256gcm_is_available()) crypto_aead_aes256gcm_encrypt(sealed, &size, text, 700, key, 9, NULL, nonce, key);
    return failed | crypto_pwhash(key, 32, "word", 4, nonce, 1, 16384, crypto_pwhash_ALG_DEFAULT);
}

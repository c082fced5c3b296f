// Runs each of Nettle's hashes, ciphers and authenticated ciphers.
#include <nettle/nettle-meta.h>

static _Alignas(64) uint8_t context[16384], key[256] = {1, 2, 3}, text[1024];

int main(void) {
    for (const struct nettle_hash *const *h = nettle_get_hashes(); *h; h++) {
        (*h)->init(context);
        (*h)->update(context, 300, text);
        (*h)->digest(context, (*h)->digest_size, key);
    }
    for (const struct nettle_cipher *const *c = nettle_get_ciphers(); *c; c++) {
        (*c)->set_encrypt_key(context, key);
        (*c)->encrypt(context, 208, text, text);
        (*c)->set_decrypt_key(context, key);
        (*c)->decrypt(context, 208, text, text);
    }
    for (const struct nettle_aead *const *a = nettle_get_aeads(); *a; a++) {
        (*a)->set_encrypt_key(context, key);
        (*a)->set_nonce(context, key);
        (*a)->update(context, 40, text);
        (*a)->encrypt(context, 600, text, text);
        (*a)->digest(context, (*a)->digest_size, key);
    }
    return 0;
}

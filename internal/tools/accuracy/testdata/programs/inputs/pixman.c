// Composes pictures of several formats with several operators, plain and scaled.
#include <pixman.h>

static uint32_t pixels[3][64 * 16];

int main(void) {
    const pixman_format_code_t formats[] = {PIXMAN_a8r8g8b8, PIXMAN_r5g6b5, PIXMAN_a8};
    const pixman_op_t operators[] = {PIXMAN_OP_SRC, PIXMAN_OP_OVER, PIXMAN_OP_ADD, PIXMAN_OP_MULTIPLY};
    pixman_transform_t scale;
    pixman_transform_init_scale(&scale, 50000, 70000);
    for (int i = 0; i < 3 * 64 * 16; i++) pixels[i % 3][i / 3] = i * 2654435761u;
    for (int i = 0; i < 144; i++) {
        pixman_image_t *from = pixman_image_create_bits(formats[i % 3], 64, 16, pixels[0], 256);
        pixman_image_t *to = pixman_image_create_bits(formats[i / 3 % 3], 64, 16, pixels[1], 256);
        pixman_image_t *mask = i / 36 % 2 ? pixman_image_create_bits(PIXMAN_a8, 64, 16, pixels[2], 256) : 0;
        if (i >= 72) pixman_image_set_transform(from, &scale), pixman_image_set_filter(from, PIXMAN_FILTER_BILINEAR, 0, 0);
        pixman_image_composite32(operators[i / 9 % 4], from, mask, to, 1, 1, 0, 0, 3, 1, 55, 3);
    }
    return 0;
}

// Writes a moving pattern, as a short film (y4m), a picture (ppm) or a sound (wav).
#include <stdio.h>
#include <string.h>

static int shade(int x, int y, int t) { return ((x + 3 * t) * (y + t) / 9 ^ (x / 12 + y / 10) % 2 * 60) + (x * 7919 + y * y * 31) % 7; }

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "ppm")) {
        printf("P6\n96 64\n255\n");
        for (int i = 0; i < 96 * 64 * 3; i++) putchar(shade(i / 3 % 96, i / 3 / 96, i % 3 * 5));
    } else if (!strcmp(argv[1], "wav")) {
        enum { size = 40000 };
        int header[] = {0x46464952, size + 36, 0x45564157, 0x20746d66, 16, 0x20001, 48000, 192000, 0x100004, 0x61746164, size};
        fwrite(header, sizeof header, 1, stdout);
        for (int i = 0; i < size; i++) putchar(i % 2 ? shade(i / 4 % 200, i / 3000, i % 4) % 50 : i * 37);
    } else {
        printf("YUV4MPEG2 W96 H64 F25:1 Ip A1:1 C420jpeg\n");
        for (int t = 0; t < 5; t++) {
            printf("FRAME\n");
            for (int i = 0; i < 96 * 96; i++) putchar(shade(i % 96, i / 96, t));
        }
    }
    return 0;
}

// Runs Fourier transforms of several sizes and kinds.
#include <fftw3.h>

int main(void) {
    fftw_complex *data = fftw_alloc_complex(4096);
    double *real = fftw_alloc_real(4096);
    for (int i = 0; i < 4096; i++) data[i][0] = data[i][1] = real[i] = i % 7;
    for (int size = 13; size < 1500; size = size * 2 + 6) {
        fftw_execute(fftw_plan_dft_1d(size, data, data, FFTW_FORWARD, FFTW_ESTIMATE));
        fftw_execute(fftw_plan_r2r_1d(size, real, real, FFTW_REDFT10, FFTW_ESTIMATE));
    }
    return 0;
}

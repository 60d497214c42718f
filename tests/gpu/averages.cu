/* Holds the kernels' averages against the IEEE division that host ranks make, for every total and divisor. */
#include <stdio.h>

#include "exec/cuda/kernels/average.cuh"

enum { BLOCKS = 2048, BLOCK_THREADS = 256 };

/* The least total but 0 of half, or of an 8-bit float: a subnormal, scaled for the most ranks. */
constexpr float LEAST_MINIFLOAT_TOTAL = 0x1p-24F / TUTTI_MAX_RANKS;

__device__ static unsigned long long tried, wrong;

template <typename T> __device__ static void check(float total, int n, float quotient)
{
    float totals[] = { total };
    average_finish<T>(totals, n);
    bool agrees = isnan(quotient) ? isnan(*totals) : tutti_float_bits(*totals) == tutti_float_bits(quotient);
    if (!agrees && atomicAdd(&wrong, 1) == 0)
        printf("%a of %d ranks gives %a, not %a\n", total, n, *totals, quotient);
}

__global__ static void check_every_total(int n)
{
    unsigned count = 0;
    for (uint64_t bits = blockIdx.x * BLOCK_THREADS + threadIdx.x; bits <= UINT32_MAX;
         bits += BLOCKS * BLOCK_THREADS, count++) {
        float total = tutti_float_from_bits((uint32_t)bits);
        float quotient = __fdiv_rn(total, tutti_average_divisor(n));
        check<Float32>(total, n, quotient);
        check<Bfloat16>(total, n, quotient);
        if (total != 0 && fabsf(total) < LEAST_MINIFLOAT_TOTAL)
            continue;
        check<Float16>(total, n, quotient);
        check<Float8e4m3>(total, n, quotient);
        check<Float8e5m2>(total, n, quotient);
    }
    if (threadIdx.x == 0)
        atomicAdd(&tried, count * BLOCK_THREADS);
}

int main()
{
    /* Twice the ranks have the same divisor. */
    for (int n = TUTTI_MAX_RANKS / 2 + 1; n <= TUTTI_MAX_RANKS; n++)
        check_every_total<<<BLOCKS, BLOCK_THREADS>>>(n);
    unsigned long long counts[2];
    cudaMemcpyFromSymbol(&counts[0], tried, sizeof *counts);
    cudaMemcpyFromSymbol(&counts[1], wrong, sizeof *counts);
    if (cudaError_t error = cudaGetLastError()) {
        printf("CUDA failed: %s\n", cudaGetErrorString(error));
        return 1;
    }
    printf("%llu quotients, %llu wrong\n", counts[0], counts[1]);
    return counts[1] != 0;
}

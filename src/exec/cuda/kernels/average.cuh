/* average.cuh: the division that finishes an average of n sources, with the bits of reduce/arithmetic.h.
 *
 * A GPU has no instruction that divides. But the divisor has so few bits that no quotient comes near a tie,
 * so a product with a long enough reciprocal rounds as the division does. tests/gpu/averages.cu tries every
 * total with every divisor. */
#ifndef TUTTI_EXEC_CUDA_KERNELS_AVERAGE_CUH
#define TUTTI_EXEC_CUDA_KERNELS_AVERAGE_CUH

#include "exec/cuda/kernels/formats.cuh"

struct FloatDivision {
    double reciprocal;

    __device__ explicit FloatDivision(float divisor)
    {
        reciprocal = __drcp_rn(divisor);
    }
    __device__ float operator()(float total) const
    {
        return (float)(total * reciprocal);
    }
};

/* Quicker, for totals that are 0 or far above the subnormals. Both parts of the reciprocal are positive,
 * which keeps infinities and the sign of 0. */
struct MinifloatDivision {
    float high, low;

    __device__ explicit MinifloatDivision(float divisor)
    {
        high = __frcp_rd(divisor);
        low = __fmaf_rn(-high, divisor, 1) * high;
    }
    __device__ float operator()(float total) const
    {
        return __fmaf_rn(total, high, total * low);
    }
};

template <typename T, int COUNT>
__device__ __forceinline__ void average_finish(typename T::Accumulator (&totals)[COUNT], int n)
{
    if constexpr (!std::is_same_v<typename T::Accumulator, float>) {
#pragma unroll
        for (auto &total : totals)
            total = T::finish(TUTTI_OP_AVG, total, n);
    } else if (n & (n - 1)) {
        std::conditional_t<IS_MINIFLOAT<T>, MinifloatDivision, FloatDivision> divide(
            tutti_average_divisor(n));
#pragma unroll
        for (float &total : totals)
            total = divide(total);
    }
}

#endif

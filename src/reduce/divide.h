/* divide.h: vectors of integers divided by one number, toward zero.
 *
 * No vector unit divides integers. With 2^shift the least power of two that is not below the divisor,
 * x / divisor is x * (2^shift / divisor) >> shift. That factor is 1 and a fraction, and the quotient is
 * exact if the fraction is rounded up to as many bits as x has (Granlund and Montgomery, 1994).
 * Bytes have room to spare in 16-bit lanes, where the fraction is simply 1 / divisor, rounded up. */
#ifndef TUTTI_REDUCE_DIVIDE_H
#define TUTTI_REDUCE_DIVIDE_H

#include "reduce/lanes.h"

struct tutti_divisor {
    uint64_t fraction; /* 0 for a power of two */
    int shift;
};

/* `divisor` is from 1 to 2^16. */
TUTTI_INLINE struct tutti_divisor tutti_divisor_prepare(size_t width, int divisor)
{
    uint64_t n = (uint64_t)divisor;
    int shift = 63 - __builtin_clzll(2 * n - 1);
    uint64_t excess = (UINT64_C(1) << shift) - n;
    if (excess == 0)
        return (struct tutti_divisor){ 0, shift };
    if (width == 1)
        return (struct tutti_divisor){ UINT16_MAX / (uint32_t)n + 1, 0 };

    uint64_t high = (excess << 32) / n;
    uint64_t low = ((excess << 32) % n << 32) / n;
    return (struct tutti_divisor){ ((high << 32 | low) >> (64 - 8 * width)) + 1, shift };
}

/* The high halves of the products, in lanes of 2, 4 or 8 bytes. */
TUTTI_INLINE tutti_vector tutti_vector_multiply_high(size_t width, tutti_vector values, uint64_t factor)
{
    if (width == 2)
        return (tutti_vector)tutti_u16s_multiply_high((tutti_u16s)values, (uint16_t)factor);
    tutti_u64s a = (tutti_u64s)values, b = (tutti_u64s){ 0 } + factor;
    tutti_u64s low = tutti_vector_multiply_halves(a, b), middle = tutti_vector_multiply_halves(a >> 32, b);
    if (width == 4)
        return tutti_vector_weave(4, true, (tutti_vector)low, (tutti_vector)middle);
    tutti_u64s first = middle + (low >> 32);
    tutti_u64s second = tutti_vector_multiply_halves(a, b >> 32) + (first & UINT32_MAX);
    return (tutti_vector)(tutti_vector_multiply_halves(a >> 32, b >> 32) + (first >> 32) + (second >> 32));
}

TUTTI_INLINE tutti_vector tutti_unsigned_divide(size_t width, tutti_vector x, struct tutti_divisor by)
{
    if (by.fraction == 0) /* the shift may be wider than a lane */
        return TUTTI_SHIFT(8, x, >>, by.shift) &
               tutti_vector_splat(width, UINT64_MAX >> (64 - 8 * width) >> by.shift);
    if (width == 1) {
        tutti_vector even = tutti_vector_multiply_high(2, x & tutti_vector_splat(2, 0xff), by.fraction);
        tutti_vector odd = tutti_vector_multiply_high(2, TUTTI_SHIFT(2, x, >>, 8), by.fraction);
        return even | TUTTI_SHIFT(2, odd, <<, 8);
    }
    /* x + product could overflow, but their mean cannot. */
    tutti_vector product = tutti_vector_multiply_high(width, x, by.fraction);
    tutti_vector gap = tutti_vector_subtract(width, x, product);
    tutti_vector mean = tutti_vector_add(width, product, TUTTI_SHIFT(width, gap, >>, 1));
    return TUTTI_SHIFT(width, mean, >>, by.shift - 1);
}

TUTTI_INLINE tutti_vector tutti_vector_divide(size_t width, bool is_signed, tutti_vector dividends,
                                              struct tutti_divisor by)
{
    tutti_vector negative = is_signed ? tutti_vector_negative(width, dividends) : (tutti_vector){ 0 };
    tutti_vector magnitudes = tutti_vector_subtract(width, dividends ^ negative, negative);
    return tutti_vector_subtract(width, tutti_unsigned_divide(width, magnitudes, by) ^ negative, negative);
}

#endif

/* divide.h: vectors of integers divided by one number, toward zero.
 *
 * No vector unit divides integers. With 2^shift the least power of two that is not below the divisor,
 * x / divisor is x * (2^shift / divisor) >> shift. That factor is 1 and a fraction, and the quotient is
 * exact if the fraction is rounded up to as many bits as x has (Granlund and Montgomery, 1994).
 * Bytes have room to spare in 16-bit lanes, where the fraction is simply 1 / divisor, rounded up. */
#ifndef TUTTI_REDUCE_DIVIDE_H
#define TUTTI_REDUCE_DIVIDE_H

#include "reduce/vector.h"

#include <stdbool.h>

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

/* 32-bit numbers are divided in 64-bit lanes, where nothing overflows. */
TUTTI_INLINE tutti_u64s tutti_words_divide(tutti_u64s x, struct tutti_divisor by)
{
    return (x + (tutti_vector_multiply_halves(x, (tutti_u64s){ 0 } + by.fraction) >> 32)) >> by.shift;
}

/* The high halves of the 128-bit products. */
TUTTI_INLINE tutti_u64s tutti_u64s_multiply_high(tutti_u64s a, tutti_u64s b)
{
    tutti_u64s first = tutti_vector_multiply_halves(a >> 32, b) + (tutti_vector_multiply_halves(a, b) >> 32);
    tutti_u64s second = tutti_vector_multiply_halves(a, b >> 32) + (first & UINT32_MAX);
    return tutti_vector_multiply_halves(a >> 32, b >> 32) + (first >> 32) + (second >> 32);
}

TUTTI_INLINE tutti_vector tutti_unsigned_divide(size_t width, tutti_vector dividends, struct tutti_divisor by)
{
    tutti_u64s x = (tutti_u64s)dividends;
    if (by.fraction == 0)
        return (tutti_vector)(x >> by.shift) &
               tutti_vector_splat(width, UINT64_MAX >> (64 - 8 * width) >> by.shift);
    tutti_u16s shorts = (tutti_u16s)dividends;
    if (width == 1)
        return (tutti_vector)(tutti_u16s_multiply_high(shorts & 0xff, (uint16_t)by.fraction) |
                              tutti_u16s_multiply_high(shorts >> 8, (uint16_t)by.fraction) << 8);
    if (width == 4)
        return (tutti_vector)(tutti_words_divide(x & UINT32_MAX, by) | tutti_words_divide(x >> 32, by) << 32);

    /* x + product could overflow, but their mean cannot. */
    if (width == 2) {
        tutti_u16s product = tutti_u16s_multiply_high(shorts, (uint16_t)by.fraction);
        return (tutti_vector)((product + ((shorts - product) >> 1)) >> (by.shift - 1));
    }
    tutti_u64s product = tutti_u64s_multiply_high(x, (tutti_u64s){ 0 } + by.fraction);
    return (tutti_vector)((product + ((x - product) >> 1)) >> (by.shift - 1));
}

TUTTI_INLINE tutti_vector tutti_vector_divide(size_t width, bool is_signed, tutti_vector dividends,
                                              struct tutti_divisor by)
{
    tutti_vector negative = is_signed ? tutti_vector_negative(width, dividends) : (tutti_vector){ 0 };
    tutti_vector magnitudes = tutti_vector_subtract(width, dividends ^ negative, negative);
    return tutti_vector_subtract(width, tutti_unsigned_divide(width, magnitudes, by) ^ negative, negative);
}

#endif

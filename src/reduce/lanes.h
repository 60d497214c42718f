/* lanes.h: arithmetic on the lanes of a vector, on x86-64 or AArch64.
 *
 * A `width` is the size of a lane in bytes. Callers pass constants, so each switch on one compiles away. */
#ifndef TUTTI_REDUCE_LANES_H
#define TUTTI_REDUCE_LANES_H

#include "reduce/vector.h"

/* The low `width` bytes of `value` in every lane. */
TUTTI_INLINE tutti_vector tutti_vector_splat(size_t width, uint64_t value)
{
    switch (width) {
    case 1:
        return (tutti_vector)((tutti_u8s){ 0 } + (uint8_t)value);
    case 2:
        return (tutti_vector)((tutti_u16s){ 0 } + (uint16_t)value);
    case 4:
        return (tutti_vector)((tutti_u32s){ 0 } + (uint32_t)value);
    default:
        return (tutti_vector)((tutti_u64s){ 0 } + value);
    }
}

/* `a operator b` on lanes of one width; `sign` is i or u. */
#define TUTTI_LANEWISE(sign, width, a, operator, b)                                         \
    ((width) == 1   ? (tutti_vector)((tutti_##sign##8s)(a) operator(tutti_##sign##8s)(b))   \
     : (width) == 2 ? (tutti_vector)((tutti_##sign##16s)(a) operator(tutti_##sign##16s)(b)) \
     : (width) == 4 ? (tutti_vector)((tutti_##sign##32s)(a) operator(tutti_##sign##32s)(b)) \
                    : (tutti_vector)((tutti_##sign##64s)(a) operator(tutti_##sign##64s)(b)))

/* The same on lanes of float32 or float64. */
#define TUTTI_FLOATWISE(width, a, operator, b)                              \
    ((width) == 8 ? (tutti_vector)((tutti_f64s)(a) operator(tutti_f64s)(b)) \
                  : (tutti_vector)((tutti_f32s)(a) operator(tutti_f32s)(b)))

/* A shift of unsigned lanes of 2, 4 or 8 bytes, by fewer bits than they have. */
#define TUTTI_SHIFT(width, value, operator, bits)                        \
    ((width) == 2   ? (tutti_vector)((tutti_u16s)(value) operator(bits)) \
     : (width) == 4 ? (tutti_vector)((tutti_u32s)(value) operator(bits)) \
                    : (tutti_vector)((tutti_u64s)(value) operator(bits)))

TUTTI_INLINE tutti_vector tutti_vector_add(size_t width, tutti_vector a, tutti_vector b)
{
    return TUTTI_LANEWISE(u, width, a, +, b);
}

TUTTI_INLINE tutti_vector tutti_vector_subtract(size_t width, tutti_vector a, tutti_vector b)
{
    return TUTTI_LANEWISE(u, width, a, -, b);
}

TUTTI_INLINE tutti_vector tutti_vector_multiply(size_t width, tutti_vector a, tutti_vector b)
{
#ifdef __x86_64__
    /* There is no such instruction for bytes, and compilers make do with slow shuffles. */
    if (width == 1) {
        tutti_u16s even = (tutti_u16s)a * (tutti_u16s)b;
        tutti_u16s odd = ((tutti_u16s)a >> 8) * ((tutti_u16s)b & 0xff00);
        return (tutti_vector)((even & 0x00ff) | odd);
    }
#endif
    return TUTTI_LANEWISE(u, width, a, *, b);
}

/* The full products of the low halves of 64-bit lanes. */
TUTTI_INLINE tutti_u64s tutti_vector_multiply_halves(tutti_u64s a, tutti_u64s b)
{
#ifdef __x86_64__
    return (tutti_u64s)TUTTI_X86(mul_epu32)((tutti_vector)a, (tutti_vector)b);
#else
    return vmull_u32(vmovn_u64(a), vmovn_u64(b));
#endif
}

/* The high halves of the products. */
TUTTI_INLINE tutti_u16s tutti_u16s_multiply_high(tutti_u16s a, uint16_t b)
{
#ifdef __x86_64__
    return (tutti_u16s)TUTTI_X86(mulhi_epu16)((tutti_vector)a, tutti_vector_splat(2, b));
#else
    return vuzp2q_u16((tutti_u16s)vmull_n_u16(vget_low_u16(a), b), (tutti_u16s)vmull_high_n_u16(a, b));
#endif
}

/* All ones in the lanes whose top bit is set. */
TUTTI_INLINE tutti_vector tutti_vector_negative(size_t width, tutti_vector value)
{
    switch (width) {
    case 1:
        return (tutti_vector)((tutti_i8s)value < 0);
    case 2:
        return (tutti_vector)((tutti_i16s)value >> 15);
    case 4:
        return (tutti_vector)((tutti_i32s)value >> 31);
    default:
        return (tutti_vector)((tutti_i64s)value >> 63);
    }
}

/* SSE2 has no comparison of 64-bit lanes, and compilers take them one by one. */
#if TUTTI_VECTOR_BYTES == 16 && defined(__x86_64__)
#define TUTTI_VECTOR_IS_SSE2 1
#else
#define TUTTI_VECTOR_IS_SSE2 0
#endif

/* All ones in the lanes that are 0. */
TUTTI_INLINE tutti_vector tutti_vector_zero(size_t width, tutti_vector value)
{
    if (TUTTI_VECTOR_IS_SSE2 && width == 8)
        return tutti_vector_negative(8, ~value & tutti_vector_subtract(8, value, tutti_vector_splat(8, 1)));
    return TUTTI_LANEWISE(u, width, value, ==, (tutti_vector){ 0 });
}

/* All ones in the lanes where a > b as signed numbers. */
TUTTI_INLINE tutti_vector tutti_vector_greater(size_t width, tutti_vector a, tutti_vector b)
{
    if (TUTTI_VECTOR_IS_SSE2 && width == 8) /* with like signs, the difference cannot overflow */
        return tutti_vector_negative(8, (b & ~a) | (~(a ^ b) & tutti_vector_subtract(8, b, a)));
    return TUTTI_LANEWISE(i, width, a, >, b);
}

/* Each byte of `mask` is all ones or 0. */
TUTTI_INLINE tutti_vector tutti_vector_select(tutti_vector mask, tutti_vector if_set, tutti_vector if_clear)
{
#if TUTTI_VECTOR_BYTES == 32
    return _mm256_blendv_epi8(if_clear, if_set, mask);
#else
    return (mask & if_set) | (~mask & if_clear);
#endif
}

/* a - b, or 0 where b is larger, on unsigned lanes of 1 or 2 bytes. */
TUTTI_INLINE tutti_vector tutti_vector_excess(size_t width, tutti_vector a, tutti_vector b)
{
#ifdef __x86_64__
    return width == 1 ? TUTTI_X86(subs_epu8)(a, b) : TUTTI_X86(subs_epu16)(a, b);
#else
    return width == 1 ? (tutti_vector)vqsubq_u8((tutti_u8s)a, (tutti_u8s)b)
                      : (tutti_vector)vqsubq_u16((tutti_u16s)a, (tutti_u16s)b);
#endif
}

/* Whether one instruction gives the larger or the smaller of unsigned lanes. */
TUTTI_INLINE bool tutti_vector_orders_unsigned(size_t width)
{
    return TUTTI_VECTOR_IS_SSE2 ? width == 1 : width < 8 || TUTTI_VECTOR_BYTES == 64;
}

#ifdef __x86_64__
#define TUTTI_EXTREME(name, sign, bits, a, b) TUTTI_X86(name##_ep##sign##bits)(a, b)
#else
#define TUTTI_NEON_i(name, bits) v##name##q_s##bits
#define TUTTI_NEON_u(name, bits) v##name##q_u##bits
#define TUTTI_EXTREME(name, sign, bits, a, b) \
    (tutti_vector) TUTTI_NEON_##sign(name, bits)((tutti_##sign##bits##s)(a), (tutti_##sign##bits##s)(b))
#endif

/* The larger or the smaller in each lane. Unsigned lanes need tutti_vector_orders_unsigned(). */
TUTTI_INLINE tutti_vector tutti_vector_extreme(size_t width, bool is_signed, bool larger, tutti_vector a,
                                               tutti_vector b)
{
#define TUTTI_EITHER(sign, bits) \
    (larger ? TUTTI_EXTREME(max, sign, bits, a, b) : TUTTI_EXTREME(min, sign, bits, a, b))
    if (width == 1 && !is_signed)
        return TUTTI_EITHER(u, 8);
    if (width == 2 && is_signed)
        return TUTTI_EITHER(i, 16);
#if !TUTTI_VECTOR_IS_SSE2
    if (width <= 2)
        return is_signed ? TUTTI_EITHER(i, 8) : TUTTI_EITHER(u, 16);
    if (width == 4)
        return is_signed ? TUTTI_EITHER(i, 32) : TUTTI_EITHER(u, 32);
#endif
#if TUTTI_VECTOR_BYTES == 64
    return is_signed ? TUTTI_EITHER(i, 64) : TUTTI_EITHER(u, 64);
#else
    return tutti_vector_select(tutti_vector_greater(width, a, b), larger ? a : b, larger ? b : a);
#endif
}

/* Lanes of 1, 2 or 4 bytes, taken in turn from the upper or the lower halves of two vectors' wider lanes. */
TUTTI_INLINE tutti_vector tutti_vector_weave(size_t width, bool upper, tutti_vector even, tutti_vector odd)
{
    const int bits = 8 * (int)width;
    if (upper)
        even = TUTTI_SHIFT(2 * width, even, >>, bits);
    else
        odd = TUTTI_SHIFT(2 * width, odd, <<, bits);
#if TUTTI_VECTOR_BYTES == 32
    if (width > 1)
        return width == 2 ? _mm256_blend_epi16(even, odd, 0xaa) : _mm256_blend_epi32(even, odd, 0xaa);
#endif
    tutti_vector lower_halves = tutti_vector_splat(2 * width, (UINT64_C(1) << bits) - 1);
    return upper ? even | (odd & ~lower_halves) : (even & lower_halves) | odd;
}

#endif

/* minifloats.h: vectors of float16, bfloat16 and fp8 to and from float32.
 *
 * A vector widens to two or four parts. Which element goes to which lane is whatever is cheapest, and
 * narrowing puts it back. Narrowing needs the default floating-point mode. */
#ifndef TUTTI_REDUCE_MINIFLOATS_H
#define TUTTI_REDUCE_MINIFLOATS_H

#include "reduce/arithmetic.h"
#include "reduce/lanes.h"

enum { TUTTI_MOST_PARTS = 4 };

TUTTI_INLINE tutti_f32s tutti_bfloat16s_widen(tutti_vector elements, int part)
{
    return (tutti_f32s)(part ? (tutti_u32s)elements & 0xffff0000 : (tutti_u32s)elements << 16);
}

/* Weaves the upper halves, each rounded to nearest even by its lower half. That carries if the lower half
 * has its top bit, and still has it after an even upper half has taken 1 away. */
TUTTI_INLINE tutti_vector tutti_upper_halves_round(size_t width, tutti_vector even, tutti_vector odd)
{
    tutti_vector upper = tutti_vector_weave(width, true, even, odd);
    tutti_vector lower = tutti_vector_weave(width, false, even, odd);
    lower = tutti_vector_excess(width, lower, ~upper & tutti_vector_splat(width, 1));
    return tutti_vector_subtract(width, upper, tutti_vector_negative(width, lower));
}

/* A NaN needs no care: its payload comes from a bfloat16 or is the default one, so its low half is zero
 * and rounding leaves it alone. The AVX512_BF16 instruction is of no use, as it flushes subnormals. */
TUTTI_INLINE tutti_vector tutti_bfloat16s_narrow(tutti_f32s even, tutti_f32s odd)
{
    return tutti_upper_halves_round(2, (tutti_vector)even, (tutti_vector)odd);
}

/* Where there are instructions for float16, its parts are the halves of the vector. */
#if TUTTI_VECTOR_BYTES == 64
#define TUTTI_VECTOR_CONVERTS_FLOAT16 true

TUTTI_INLINE tutti_f32s tutti_float16s_widen(tutti_vector halves, int part)
{
    return _mm512_cvtph_ps(part ? _mm512_extracti64x4_epi64(halves, 1) : _mm512_castsi512_si256(halves));
}

TUTTI_INLINE tutti_vector tutti_float16s_narrow(tutti_f32s first, tutti_f32s second)
{
    return _mm512_inserti64x4(_mm512_castsi256_si512(_mm512_cvtps_ph(first, _MM_FROUND_TO_NEAREST_INT)),
                              _mm512_cvtps_ph(second, _MM_FROUND_TO_NEAREST_INT), 1);
}
#elif TUTTI_VECTOR_BYTES == 32
#define TUTTI_VECTOR_CONVERTS_FLOAT16 true

TUTTI_INLINE tutti_f32s tutti_float16s_widen(tutti_vector halves, int part)
{
    return _mm256_cvtph_ps(part ? _mm256_extracti128_si256(halves, 1) : _mm256_castsi256_si128(halves));
}

/* One part, straight from memory: AVX2 is faster at that than from a register. */
TUTTI_INLINE tutti_f32s tutti_float16s_load(const char *from)
{
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)from));
}

TUTTI_INLINE tutti_vector tutti_float16s_narrow(tutti_f32s first, tutti_f32s second)
{
    return _mm256_setr_m128i(_mm256_cvtps_ph(first, _MM_FROUND_TO_NEAREST_INT),
                             _mm256_cvtps_ph(second, _MM_FROUND_TO_NEAREST_INT));
}
#elif defined(__aarch64__)
#define TUTTI_VECTOR_CONVERTS_FLOAT16 true

TUTTI_INLINE tutti_f32s tutti_float16s_widen(tutti_vector halves, int part)
{
    return part ? vcvt_high_f32_f16((float16x8_t)halves) : vcvt_f32_f16(vget_low_f16((float16x8_t)halves));
}

TUTTI_INLINE tutti_vector tutti_float16s_narrow(tutti_f32s first, tutti_f32s second)
{
    return (tutti_vector)vcvt_high_f16_f32(vcvt_f16_f32(first), second);
}
#else
#define TUTTI_VECTOR_CONVERTS_FLOAT16 false

TUTTI_INLINE tutti_f32s tutti_float16s_widen(tutti_vector halves, int part)
{
    tutti_i32s on_top = (tutti_i32s)tutti_bfloat16s_widen(halves, part);
    tutti_i32s magnitude = (on_top & INT32_MAX) >> 3;
    tutti_f32s finite = (tutti_f32s)magnitude * tutti_power_of_two(TUTTI_FLOAT_BIAS - tutti_float16.bias);
    tutti_i32s special = (finite >= 65536.0F) & TUTTI_FLOAT_INFINITY;
    return (tutti_f32s)((tutti_i32s)finite | special | (on_top & INT32_MIN));
}

/* tutti_minifloat_narrow() without branches. */
TUTTI_INLINE tutti_u32s tutti_float16s_narrow_part(tutti_f32s values)
{
    const int dropped = TUTTI_FLOAT_FRACTION_BITS - tutti_float16.fraction_bits;
    const float anchor = tutti_power_of_two(1 - tutti_float16.bias + dropped);

    tutti_f32s magnitude = (tutti_f32s)((tutti_i32s)values & INT32_MAX);
    tutti_u32s subnormal = (tutti_u32s)(magnitude + anchor) - tutti_float_bits(anchor);
    tutti_u32s rebiased = (tutti_u32s)magnitude - tutti_float_bits(tutti_power_of_two(-tutti_float16.bias));
    tutti_vector code =
        tutti_vector_select((tutti_vector)(magnitude < tutti_power_of_two(1 - tutti_float16.bias)),
                            (tutti_vector)subnormal, (tutti_vector)TUTTI_SHIFT_ROUNDING(rebiased, dropped));
    code = tutti_vector_select((tutti_vector)(magnitude < 65536.0F), code,
                               tutti_vector_splat(4, tutti_float16.overflow));
    tutti_u32s quiet_bit = (tutti_u32s)((tutti_i32s)magnitude > TUTTI_FLOAT_INFINITY) & 0x0200;
    return (tutti_u32s)code | quiet_bit | (tutti_u32s)values >> 31 << 15;
}

TUTTI_INLINE tutti_vector tutti_float16s_narrow(tutti_f32s even, tutti_f32s odd)
{
    return (tutti_vector)(tutti_float16s_narrow_part(even) | tutti_float16s_narrow_part(odd) << 16);
}
#endif

/* fp8 goes by way of float16. With their exponent fields lined up, an e5m2 code is the float16 of the
 * same value, and an e4m3 code that of 1/256 of its value, subnormals included. */
TUTTI_INLINE tutti_f32s tutti_float8s_widen(struct tutti_minifloat format, tutti_vector elements, int part)
{
    tutti_u16s halves = part / 2 ? (tutti_u16s)elements & 0xff00 : (tutti_u16s)elements << 8;
    if (!format.has_infinity) {
        /* The shift leaves the sign in the exponent's spare bit. Only NaN, all ones, carries into that. */
        halves = (tutti_u16s)((tutti_i16s)halves >> 1);
        halves ^= (halves + 0x0080) & 0x4000;
    }
    return tutti_float16s_widen((tutti_vector)halves, part % 2);
}

/* Keeps seven significant bits, and sets the last if any later one was set. Float16 holds that exactly
 * wherever it matters, and it rounds to fp8 as the original would: so there is only one rounding. */
TUTTI_INLINE tutti_f32s tutti_floats_round_to_odd(tutti_f32s values)
{
    const uint32_t dropped = (1U << (TUTTI_FLOAT_FRACTION_BITS - 6)) - 1;
    tutti_u32s bits = (tutti_u32s)values;
    return (tutti_f32s)((bits | ((bits & dropped) + dropped)) & ~dropped);
}

/* The code before infinity is the largest finite one. */
TUTTI_INLINE tutti_vector tutti_e5m2s_saturate(tutti_vector codes)
{
    tutti_i8s infinite = ((tutti_i8s)codes & INT8_MAX) == (int8_t)(tutti_e5m2.largest + 1);
    return tutti_vector_add(1, codes, (tutti_vector)infinite);
}

/* Takes four parts. As in bfloat16, rounding leaves a NaN alone. */
TUTTI_INLINE tutti_vector tutti_float8s_narrow(struct tutti_minifloat format, const tutti_f32s *parts)
{
    tutti_vector even =
        tutti_float16s_narrow(tutti_floats_round_to_odd(parts[0]), tutti_floats_round_to_odd(parts[1]));
    tutti_vector odd =
        tutti_float16s_narrow(tutti_floats_round_to_odd(parts[2]), tutti_floats_round_to_odd(parts[3]));
    if (format.has_infinity)
        return tutti_e5m2s_saturate(tutti_upper_halves_round(1, even, odd));

    /* Without its sign, a byte has room for all of float16's exponent. Only NaN lies beyond infinity. */
    const uint8_t infinity = (uint8_t)(tutti_float16.overflow >> 7);
    tutti_vector magnitudes =
        tutti_upper_halves_round(1, tutti_vector_add(2, even, even), tutti_vector_add(2, odd, odd));
    tutti_vector beyond = tutti_vector_excess(1, magnitudes, tutti_vector_splat(1, infinity));
    tutti_vector limits =
        tutti_vector_add(1, tutti_vector_zero(1, beyond), tutti_vector_splat(1, format.largest + 1));
    return tutti_vector_extreme(1, false, false, magnitudes, limits) |
           (tutti_vector_weave(1, true, even, odd) & tutti_vector_splat(1, 0x80));
}

/* The next two give and take values that are divided by this. */
TUTTI_INLINE float tutti_minifloat_excess(ncclDataType_t type)
{
    return type == ncclFloat8e4m3 ? tutti_power_of_two(tutti_float16.bias - tutti_e4m3.bias) : 1;
}

TUTTI_INLINE tutti_f32s tutti_minifloats_widen(ncclDataType_t type, tutti_vector elements, int part)
{
    if (type == ncclBfloat16)
        return tutti_bfloat16s_widen(elements, part);
    if (type == ncclFloat16)
        return tutti_float16s_widen(elements, part);
    return tutti_float8s_widen(type == ncclFloat8e4m3 ? tutti_e4m3 : tutti_e5m2, elements, part);
}

TUTTI_INLINE tutti_vector tutti_minifloats_narrow(ncclDataType_t type, const tutti_f32s *parts)
{
    if (type == ncclBfloat16)
        return tutti_bfloat16s_narrow(parts[0], parts[1]);
    if (type == ncclFloat16)
        return tutti_float16s_narrow(parts[0], parts[1]);
    return tutti_float8s_narrow(type == ncclFloat8e4m3 ? tutti_e4m3 : tutti_e5m2, parts);
}

#endif

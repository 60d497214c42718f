/* minifloats.h: vectors of float16, bfloat16 and fp8 to and from float32.
 *
 * A vector widens to two or four parts. Which element goes to which lane is whatever is cheapest, and
 * narrowing puts it back. Narrowing needs the default floating-point mode. */
#ifndef TUTTI_REDUCE_MINIFLOATS_H
#define TUTTI_REDUCE_MINIFLOATS_H

#include "reduce/arithmetic.h"
#include "reduce/vector.h"

TUTTI_INLINE tutti_f32s tutti_bfloat16s_widen(tutti_vector elements, int part)
{
    return (tutti_f32s)(part ? (tutti_u32s)elements & 0xffff0000 : (tutti_u32s)elements << 16);
}

/* A NaN needs no care: its payload comes from a bfloat16 or is the default one, so its low half is zero
 * and rounding leaves it alone. The AVX512_BF16 instruction is of no use, as it flushes subnormals. */
TUTTI_INLINE tutti_vector tutti_bfloat16s_narrow(tutti_f32s even, tutti_f32s odd)
{
    return (tutti_vector)(TUTTI_SHIFT_ROUNDING((tutti_u32s)even, 16) |
                          TUTTI_SHIFT_ROUNDING((tutti_u32s)odd, 16) << 16);
}

#ifndef TUTTI_VECTOR_CONVERTS_FLOAT16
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
TUTTI_INLINE float tutti_float8_excess(struct tutti_minifloat format)
{
    return tutti_power_of_two(tutti_float16.bias - format.bias);
}

/* Gives the values divided by tutti_float8_excess(). */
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

/* Gives one code in each 16-bit lane. */
TUTTI_INLINE tutti_u16s tutti_float8s_narrow_pair(struct tutti_minifloat format, tutti_f32s first,
                                                  tutti_f32s second)
{
    const int dropped = tutti_float16.fraction_bits - format.fraction_bits;

    tutti_u16s halves = (tutti_u16s)tutti_float16s_narrow(tutti_floats_round_to_odd(first),
                                                          tutti_floats_round_to_odd(second));
    tutti_i16s magnitude = (tutti_i16s)halves & INT16_MAX;
    tutti_u16s nan = (tutti_u16s)(magnitude > (int16_t)tutti_float16.overflow);
    tutti_u16s clamped = (tutti_u16s)tutti_vector_extreme(2, false, (tutti_vector)magnitude,
                                                          tutti_vector_splat(2, format.largest << dropped));
    tutti_u16s code = (clamped + (clamped >> dropped & 1) + (uint16_t)((1U << (dropped - 1)) - 1)) >> dropped;
    return (tutti_u16s)tutti_vector_select(tutti_vector_splat(2, 0x7f), (tutti_vector)(code | nan),
                                           (tutti_vector)(halves >> 8));
}

/* Takes four parts, divided by tutti_float8_excess(). */
TUTTI_INLINE tutti_vector tutti_float8s_narrow(struct tutti_minifloat format, const tutti_f32s *parts)
{
    return (tutti_vector)(tutti_float8s_narrow_pair(format, parts[0], parts[1]) |
                          tutti_float8s_narrow_pair(format, parts[2], parts[3]) << 8);
}

#endif

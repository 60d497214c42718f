/* operators.h: the recipe of arithmetic.h for a vector of elements at a time, with the same results.
 *
 * A `rule` is a constant wherever these are called, so each function shrinks to the lines that apply. */
#ifndef TUTTI_REDUCE_OPERATORS_H
#define TUTTI_REDUCE_OPERATORS_H

#include "reduce/divide.h"
#include "reduce/minifloats.h"
#include "reduce/structs.h"

/* A type and an operator. Loops reach the larger functions below through the pointers, which lead to copies
 * that have shrunk already. That gives the same code, and spares the compiler shrinking them at every call.
 */
struct tutti_rule {
    ncclDataType_t type;
    size_t width; /* of an element */
    enum tutti_op op;
    tutti_vector (*widen)(tutti_vector elements, int part);
    tutti_vector (*combine)(tutti_vector a, tutti_vector b);
    tutti_vector (*narrow)(const tutti_vector *parts);
};

enum { TUTTI_MOST_PARTS = 4 };

TUTTI_INLINE bool tutti_rule_is_integer(struct tutti_rule rule)
{
    return rule.type <= ncclUint64 || (rule.type >= TUTTI_INT16 && rule.type <= TUTTI_BOOL);
}

TUTTI_INLINE bool tutti_rule_is_unsigned(struct tutti_rule rule)
{
    return rule.type == ncclUint8 || rule.type == TUTTI_UINT16 || rule.type == ncclUint32 ||
           rule.type == ncclUint64;
}

TUTTI_INLINE bool tutti_rule_is_complex(struct tutti_rule rule)
{
    return rule.type == TUTTI_COMPLEX64 || rule.type == TUTTI_COMPLEX128;
}

/* The size of a floating-point accumulator, or of each half of a complex one. */
TUTTI_INLINE size_t tutti_rule_float_width(struct tutti_rule rule)
{
    return rule.type == ncclFloat64 || rule.type == TUTTI_COMPLEX128 ? sizeof(double) : sizeof(float);
}

TUTTI_INLINE bool tutti_rule_compares(struct tutti_rule rule)
{
    return rule.op == TUTTI_OP_MAX || rule.op == TUTTI_OP_MIN;
}

/* Whether it uses floating-point instructions. Min and max don't. */
TUTTI_INLINE bool tutti_rule_rounds(struct tutti_rule rule)
{
    if (rule.op >= TUTTI_OP_MAXLOC)
        return rule.type >= TUTTI_FLOAT32_INDEX;
    return !tutti_rule_is_integer(rule) && !tutti_rule_compares(rule);
}

/* How many vectors of accumulators one vector of elements widens to. */
TUTTI_INLINE int tutti_rule_parts(struct tutti_rule rule)
{
    return tutti_rule_rounds(rule) && rule.width < sizeof(float) ? (int)(sizeof(float) / rule.width) : 1;
}

TUTTI_INLINE struct tutti_minifloat tutti_rule_float8(struct tutti_rule rule)
{
    return rule.type == ncclFloat8e4m3 ? tutti_e4m3 : tutti_e5m2;
}

/* Min and max only ever pick an input, so they need not widen. Each element is mapped to a signed integer
 * key of its own size, in the same order, and the winner is mapped back. */

/* Between sign and magnitude and the order of integers, in either direction. -0 becomes -1. */
TUTTI_INLINE tutti_vector tutti_key_mirror(size_t width, tutti_vector bits)
{
    return bits ^
           (tutti_vector_negative(width, bits) & tutti_vector_splat(width, UINT64_MAX >> (65 - 8 * width)));
}

/* The number of NaNs of either sign. Adding it wraps the positive ones round to the bottom, beside the
 * negative ones. A minimum turns the other way. */
TUTTI_INLINE tutti_vector tutti_key_rotation(struct tutti_rule rule)
{
    int fraction_bits = rule.type == ncclFloat64    ? 52
                        : rule.type == ncclFloat32  ? TUTTI_FLOAT_FRACTION_BITS
                        : rule.type == ncclBfloat16 ? TUTTI_FLOAT_FRACTION_BITS - 16
                        : rule.type == ncclFloat16  ? tutti_float16.fraction_bits
                                                    : tutti_e5m2.fraction_bits;
    uint64_t nans = rule.type == ncclFloat8e4m3 ? 1 : (UINT64_C(1) << fraction_bits) - 1;
    return tutti_vector_splat(rule.width, rule.op == TUTTI_OP_MAX ? nans : -nans);
}

TUTTI_INLINE tutti_vector tutti_keys_make(struct tutti_rule rule, tutti_vector elements)
{
    if (tutti_rule_is_unsigned(rule))
        return elements ^ tutti_vector_splat(rule.width, UINT64_C(1) << (8 * rule.width - 1));
    if (tutti_rule_is_integer(rule))
        return elements;
    return tutti_vector_add(rule.width, tutti_key_mirror(rule.width, elements), tutti_key_rotation(rule));
}

TUTTI_INLINE tutti_vector tutti_keys_undo(struct tutti_rule rule, tutti_vector keys)
{
    if (tutti_rule_is_integer(rule))
        return tutti_keys_make(rule, keys);
    tutti_vector elements =
        tutti_key_mirror(rule.width, tutti_vector_subtract(rule.width, keys, tutti_key_rotation(rule)));
    if (rule.type != ncclFloat8e5m2)
        return elements;
    /* Saturates: the code before infinity is the largest finite one. */
    tutti_i8s infinite = ((tutti_i8s)elements & INT8_MAX) == (int8_t)(tutti_e5m2.largest + 1);
    return tutti_vector_add(1, elements, (tutti_vector)infinite);
}

/* The sums of e4m3 stay far from both ends of float32's range, so they give the same digits at the scale
 * that conversion leaves them in. Products can reach either end, and are taken at true scale. */
TUTTI_INLINE bool tutti_rule_rescales(struct tutti_rule rule)
{
    return rule.type == ncclFloat8e4m3 && rule.op == TUTTI_OP_PROD;
}

TUTTI_INLINE tutti_vector tutti_rule_widen(struct tutti_rule rule, tutti_vector elements, int part)
{
    if (tutti_rule_compares(rule))
        return tutti_keys_make(rule, elements);
    if (tutti_rule_parts(rule) == 1)
        return elements;
    if (rule.type == ncclBfloat16)
        return (tutti_vector)tutti_bfloat16s_widen(elements, part);
    if (rule.type == ncclFloat16)
        return (tutti_vector)tutti_float16s_widen(elements, part);
    tutti_f32s values = tutti_float8s_widen(tutti_rule_float8(rule), elements, part);
    return (tutti_vector)(tutti_rule_rescales(rule) ? values * tutti_float8_excess(tutti_e4m3) : values);
}

TUTTI_INLINE tutti_vector tutti_rule_narrow(struct tutti_rule rule, const tutti_vector *parts)
{
    if (tutti_rule_compares(rule))
        return tutti_keys_undo(rule, parts[0]);
    if (tutti_rule_parts(rule) == 1)
        return parts[0];
    if (rule.type == ncclBfloat16)
        return tutti_bfloat16s_narrow((tutti_f32s)parts[0], (tutti_f32s)parts[1]);
    if (rule.type == ncclFloat16)
        return tutti_float16s_narrow((tutti_f32s)parts[0], (tutti_f32s)parts[1]);

    tutti_f32s values[4];
    TUTTI_UNROLLED
    for (int part = 0; part < 4; part++) {
        values[part] = (tutti_f32s)parts[part];
        if (tutti_rule_rescales(rule))
            values[part] /= tutti_float8_excess(tutti_e4m3);
    }
    return tutti_float8s_narrow(tutti_rule_float8(rule), values);
}

TUTTI_INLINE tutti_vector tutti_rule_multiply(struct tutti_rule rule, tutti_vector a, tutti_vector b)
{
    if (tutti_rule_is_integer(rule))
        return tutti_vector_multiply(rule.width, a, b);
    return TUTTI_FLOATWISE(tutti_rule_float_width(rule), a, *, b);
}

/* Gives 0 or 1 in each lane. */
TUTTI_INLINE tutti_vector tutti_rule_logic(struct tutti_rule rule, tutti_vector a, tutti_vector b)
{
    tutti_vector one = tutti_vector_splat(rule.width, 1);
    if (rule.op == TUTTI_OP_LOR)
        return ~tutti_vector_zero(rule.width, a | b) & one;
    tutti_vector not_a = tutti_vector_zero(rule.width, a), not_b = tutti_vector_zero(rule.width, b);
    return (rule.op == TUTTI_OP_LAND ? ~(not_a | not_b) : not_a ^ not_b) & one;
}

TUTTI_INLINE tutti_vector tutti_rule_combine(struct tutti_rule rule, tutti_vector a, tutti_vector b)
{
    if (rule.op >= TUTTI_OP_MAXLOC)
        return tutti_pairs_choose(rule.type, rule.width / 2, rule.op, a, b);
    if (rule.op >= TUTTI_OP_BAND)
        return rule.op == TUTTI_OP_BAND ? a & b : rule.op == TUTTI_OP_BOR ? a | b : a ^ b;
    if (rule.op >= TUTTI_OP_LAND)
        return tutti_rule_logic(rule, a, b);
    if (tutti_rule_compares(rule))
        return tutti_vector_extreme(rule.width, rule.op == TUTTI_OP_MAX, a, b);
    if (rule.op == TUTTI_OP_PROD && tutti_rule_is_complex(rule))
        return tutti_complex_multiply(rule.width / 2, a, b);
    if (rule.op == TUTTI_OP_PROD)
        return tutti_rule_multiply(rule, a, b);
    if (tutti_rule_is_integer(rule))
        return tutti_vector_add(rule.width, a, b);
    return TUTTI_FLOATWISE(tutti_rule_float_width(rule), a, +, b);
}

/* `value` in every lane of a floating-point accumulator. */
TUTTI_INLINE tutti_vector tutti_rule_splat(struct tutti_rule rule, float value)
{
    if (rule.type == ncclFloat64)
        return (tutti_vector)((double)value - (tutti_f64s){ 0 });
    return tutti_vector_splat(sizeof value, tutti_float_bits(value));
}

/* Integers are never scaled. Float16 and fp8 stay far from both ends of float32's range: scaling them changes
 * no digit, so their plain sum over n is the very quotient that the recipe rounds. */
TUTTI_INLINE bool tutti_rule_averages_unscaled(struct tutti_rule rule)
{
    return tutti_rule_is_integer(rule) || (tutti_rule_parts(rule) > 1 && rule.type != ncclBfloat16);
}

/* What an average or PreMulSum multiplies and divides by, worked out ahead of the loops. */
struct tutti_scaling {
    struct tutti_divisor integer_divisor;
    float count, scale;
    float divisor;        /* 1 for a power of two */
    const float *weights; /* NULL, or PreMulSum's scalars, already widened */
};

TUTTI_INLINE struct tutti_scaling tutti_scaling_prepare(struct tutti_rule rule, int n)
{
    struct tutti_scaling scaling = { 0 };
    if (rule.op == TUTTI_OP_AVG && tutti_rule_is_integer(rule)) {
        scaling.integer_divisor = tutti_divisor_prepare(rule.width, n);
    } else if (rule.op == TUTTI_OP_AVG) {
        scaling.count = (float)n;
        scaling.scale = tutti_average_scale(n);
        scaling.divisor = tutti_average_divisor(n);
    }
    return scaling;
}

TUTTI_INLINE bool tutti_rule_weighs(struct tutti_rule rule)
{
    return rule.op == TUTTI_OP_PREMULSUM || (rule.op == TUTTI_OP_AVG && !tutti_rule_averages_unscaled(rule));
}

/* The factor for one source. Only PreMulSum reads `scalars`. */
TUTTI_INLINE tutti_vector tutti_rule_weight(struct tutti_rule rule, struct tutti_scaling scaling,
                                            const uint64_t *scalars, int source)
{
    if (rule.op != TUTTI_OP_PREMULSUM)
        return tutti_rule_splat(rule, scaling.scale);
    if (scaling.weights)
        return tutti_rule_splat(rule, scaling.weights[source]);
    tutti_vector weight = rule.widen(tutti_vector_splat(rule.width, scalars[source]), 0);
    if (rule.type == ncclFloat8e4m3)
        return (tutti_vector)((tutti_f32s)weight * tutti_float8_excess(tutti_e4m3));
    return weight;
}

TUTTI_INLINE tutti_vector tutti_rule_finish(struct tutti_rule rule, tutti_vector total,
                                            struct tutti_scaling scaling)
{
    if (rule.op != TUTTI_OP_AVG)
        return total;
    if (tutti_rule_is_integer(rule))
        return tutti_vector_divide(rule.width, !tutti_rule_is_unsigned(rule), total, scaling.integer_divisor);
    bool unscaled = tutti_rule_averages_unscaled(rule);
    if (scaling.divisor == 1)
        return unscaled ? tutti_rule_multiply(rule, total, tutti_rule_splat(rule, scaling.scale)) : total;
    tutti_vector divisor = tutti_rule_splat(rule, unscaled ? scaling.count : scaling.divisor);
    return TUTTI_FLOATWISE(tutti_rule_float_width(rule), total, /, divisor);
}

#endif
